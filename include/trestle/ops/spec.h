// One op, one row: all that Trestle knows about an op beyond its signature.
#pragma once

#include <cstdint>
#include <string_view>

#include "absl/types/span.h"
#include "trestle/ops/op.h"

namespace trestle {

// Some of a node's inputs. A negative position counts from the end.
class InputSet {
 public:
  constexpr InputSet() = default;
  constexpr InputSet(std::initializer_list<int> positions) {
    for (const int position : positions) {
      if (position < 0) {
        from_end_ |= 1U << (-position - 1);
      } else {
        from_start_ |= 1U << position;
      }
    }
  }
  // Input `first` and all after it.
  static constexpr InputSet From(int first) {
    InputSet set;
    set.from_start_ = ~0U << first;
    return set;
  }
  // The first half of the inputs, for an op that takes two lists of one length.
  static constexpr InputSet FirstHalf() {
    InputSet set;
    set.first_half_ = true;
    return set;
  }

  constexpr bool empty() const { return from_start_ == 0 && from_end_ == 0 && !first_half_; }
  constexpr bool contains(int input, int num_inputs) const {
    const int back = num_inputs - 1 - input;
    return ((from_start_ >> (input < 31 ? input : 31)) & 1) != 0 ||
           (back < 32 && ((from_end_ >> back) & 1) != 0) || (first_half_ && input < num_inputs / 2);
  }

 private:
  uint32_t from_start_ = 0;  // The top bit stands for all later inputs too.
  uint32_t from_end_ = 0;
  bool first_half_ = false;
};

// How TensorFlow's bridge comes by an op's lowering. Callers can restrict a run to some tiers.
enum class Tier : uint8_t { kBase, kFallback, kPreferred };

// Bits for OpSpec::traits.
enum Trait : uint16_t {
  // The lowering is right for arrays with bounded dynamic sizes. Other ops refuse those.
  kDynamicSizes = 1 << 0,
  // It draws afresh on every run.
  kRandom = 1 << 1,
  // It reads, or writes, the resources that it is given.
  kReadsResource = 1 << 2,
  kWritesResource = 1 << 3,
  // It exists to raise an error at run time.
  kCheck = 1 << 4,
  // It talks to the host or to other replicas.
  kCommunicates = 1 << 5,
  // Output i is input i.
  kForwards = 1 << 6,
  // It is a call, a branch or a loop: it hands its last list of inputs to functions, unread.
  kControlFlow = 1 << 7,
};

using ShapeRule = Shapes (*)(Op& op);
using LowerRule = Results (*)(Lowering& op);

struct OpSpec {
  std::string_view name;
  Tier tier = Tier::kBase;
  // What the attribute `T` (without one, `dtype`) may be, of those that the signature and the
  // target allow.
  TypeSet types = kAnyType;
  // Inputs that the lowering needs at compile time.
  InputSet constant_inputs;
  // Inputs that place a window. It takes them at run time if the window's size is known without
  // them, and refuses otherwise; so whoever can supply them at compile time should. One
  // that is among `constant_inputs` too may get by with a bound.
  InputSet offset_inputs;
  // Inputs of which it reads only the shape.
  InputSet shape_inputs;
  // Inputs that it does not read at all, and which therefore need no lowering.
  InputSet ignored_inputs;
  uint16_t traits = 0;
  // Checks the inputs' shapes and gives the outputs'.
  ShapeRule shape = nullptr;
  // Null for an op that only the host can run.
  LowerRule lower = nullptr;

  constexpr bool has(Trait trait) const { return (traits & trait) != 0; }
};

using OpFamily = absl::Span<const OpSpec>;

}  // namespace trestle
