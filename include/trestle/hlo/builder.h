// Builds one HLO module. instructions.h has a function for each instruction.
//
// Operands that do not fit an instruction throw an Error that shows their types. Only what the
// root and the side effects depend on is written, in an order that follows the operands alone.
#pragma once

#include <complex>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/function_ref.h"
#include "trestle/base/tensor.h"
#include "trestle/hlo/module.h"
#include "trestle/hlo/value.h"

namespace trestle::hlo {

// A computation that is being built: a loop's body or condition, or a branch. Its instructions
// may use any value of the blocks around it; While and Conditional pass those in.
struct Block {
  ComputationId id{};
  Values arguments;
  Values results;  // For the caller to fill.
};

// How two scalars are joined in a reduction or a scatter. Booleans add by "or" and multiply by
// "and". kReplace takes the second.
enum class Combiner : uint8_t { kAdd, kSubtract, kMultiply, kMin, kMax, kAnd, kOr, kReplace };

// A result that may reuse a parameter's buffer. An index is a path into nested tuples.
struct Alias {
  Dims result_index;
  int64_t parameter = 0;
  Dims parameter_index;
};

class Builder {
 public:
  explicit Builder(std::string_view module_name);
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;
  Builder(Builder&&) = delete;
  Builder& operator=(Builder&&) = delete;
  ~Builder();

  const Type& ArrayType(DType element, Ints dims, uint64_t dynamic_axes = 0);
  const Type& TupleType(absl::Span<const Type* const> parts);

  // The entry computation's next parameter.
  Value Parameter(const Type& type, std::string_view name);
  // A value that the evaluator cannot know, for analyses that never finish their module.
  Value Unknown(const Type& type);

  // Constants belong to no block, and equal small ones are shared. A splat becomes a broadcast.
  // Borrowed bytes must outlive the module: see KeepAlive.
  Value Constant(const Tensor& tensor);
  // `number` is a bare number, converted to `type`, everywhere in `dims`.
  Value Scalar(DType type, Term number, Ints dims = {});
  Value Vector(DType type, Ints values);
  Value Iota(DType type, Ints dims, int64_t axis);
  Value NewToken();

  // A block inside the current one, with an argument for each of `like`, of the same type.
  Block NewBlock(ValueSpan like = {});
  // While it lives, new instructions go into the block. A block may be entered many times.
  class Inside {
   public:
    Inside(Builder& builder, const Block& block);
    Inside(const Inside&) = delete;
    Inside& operator=(const Inside&) = delete;
    Inside(Inside&&) = delete;
    Inside& operator=(Inside&&) = delete;
    ~Inside();

   private:
    Builder& builder_;
    ComputationId outer_;
  };

  // A computation over scalars, for reductions, sorts and scatters. Of the values around it, it
  // may use only those known at compile time. Several results are returned as a tuple.
  ComputationId ScalarFunction(absl::Span<const DType> parameters,
                               absl::FunctionRef<Values(ValueSpan)> body);
  // Made once for each combiner and type.
  ComputationId ScalarFunction(Combiner combiner, DType type);

  // Labels the instructions made from now on. The views must outlive the module.
  struct Origin {
    std::string_view scope;  // Goes in front of the node's name; ends in "/" unless empty.
    std::string_view node;
    std::string_view op;
  };
  void SetOrigin(const Origin& origin);
  // The label that the value's instruction was made under.
  Origin OriginOf(Value value) const;
  // A copy of `text` that lives as long as the module.
  std::string_view Keep(std::string_view text);
  void KeepAlive(std::shared_ptr<const void> owner);

  // `sharding` is a serialized OpSharding.
  void SetSharding(Value value, std::string_view sharding);
  // One flag for each array in the parameter: whether all replicas get the same data.
  void SetReplicated(Value parameter, const std::vector<bool>& leaves);

  // Ends the builder's use.
  Module Finish(Value root, absl::Span<const Alias> aliases = {});

  struct State;
  State& state() { return *state_; }

 private:
  std::unique_ptr<State> state_;
};

}  // namespace trestle::hlo
