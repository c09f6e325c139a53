// What an op's shape rule and lowering are handed. They throw Error to refuse a node; whoever
// called them adds its name. The node's attributes and input types fit its signature by then.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/inlined_vector.h"
#include "trestle/base/error.h"
#include "trestle/base/tensor.h"
#include "trestle/graph/signature.h"
#include "trestle/hlo/builder.h"
#include "trestle/hlo/value.h"
#include "trestle/ops/target.h"

namespace trestle {

// What a handle leads to: a variable's value, a list's element, or one component of a queue.
struct Held {
  DType type = DType::kInvalid;
  Shape shape;

  bool operator==(const Held&) const = default;
};

// What is known of one tensor before the graph runs.
struct ShapeFact {
  ShapeFact() = default;
  ShapeFact(Shape known) : shape(std::move(known)) {}
  ShapeFact(Dims dims) : shape(std::move(dims)) {}
  static ShapeFact Handle(std::vector<Held> contents) {
    ShapeFact fact(Shape::Scalar());
    fact.held = std::move(contents);
    return fact;
  }

  Shape shape;
  std::vector<Held> held;  // Empty unless this is a handle whose contents are known.

  bool operator==(const ShapeFact&) const = default;
};

// One T for each output of a node. Anything that converts to a T converts to a list of one.
template <typename T>
struct Outputs : absl::InlinedVector<T, 2> {
  using Base = absl::InlinedVector<T, 2>;
  Outputs() = default;
  Outputs(std::initializer_list<T> items) : Base(items) {}
  Outputs(size_t count, const T& item) : Base(count, item) {}
  template <std::convertible_to<T> One>
  Outputs(One&& item) {  // NOLINT(bugprone-forwarding-reference-overload): constrained.
    this->emplace_back(std::forward<One>(item));
  }
  template <std::convertible_to<T> Item>
  Outputs(const std::vector<Item>& items) : Base(items.begin(), items.end()) {}
};

// A shape rule may leave out trailing outputs, of which nothing is then known.
using Shapes = Outputs<ShapeFact>;

// A node, as its shape rule sees it. Just before a lowering, every shape is static and every input
// in `constant_inputs` is known; during shape inference, anything may be unknown. Wherever an
// input is named by number, a negative one counts from the end.
class Op {
 public:
  Op(const Op&) = delete;
  Op& operator=(const Op&) = delete;
  Op(Op&&) = delete;
  Op& operator=(Op&&) = delete;

  const Form& form() const { return *form_; }
  std::string_view op_name() const { return form_->op; }
  // These two fall back on the signature's default.
  const Attr& attr(std::string_view key) const { return form_->attr(key); }
  const Attr* find_attr(std::string_view key) const { return form_->find_attr(key); }

  int num_inputs() const { return static_cast<int>(form_->input_types.size()); }
  int num_outputs() const { return static_cast<int>(form_->output_types.size()); }
  DType type(int input) const { return form_->input_types[Position(input)]; }
  DType output_type(int output = 0) const { return form_->output_types[output]; }

  const Shape& shape(int input) const { return *shapes_[Position(input)]; }
  // The input's shape, given that it must have this rank; fails if it has another.
  Shape shape(int input, int rank) const;
  // The input's shape; fails if it is known to have a lower rank.
  const Shape& shape_at_least(int input, int rank) const;
  // Fails unless the input may be a scalar.
  void RequireScalar(int input) const { shape(input, 0); }
  // The shape, with the contents if the input is a handle.
  virtual ShapeFact fact(int input) = 0;
  // The shape of the variable's value, or of the list's elements, behind a handle.
  Shape held_shape(int input);

  // The input's value, or null unless all of it is known at compile time.
  virtual const Tensor* known(int input) = 0;
  std::optional<Dims> known_ints(int input);
  std::optional<int64_t> known_int(int input);  // Fails if there is not exactly one element.
  // Each element of a small integer input, as far as it is known; nullopt if not even their number.
  using Elements = std::vector<std::optional<int64_t>>;
  virtual std::optional<Elements> known_elements(int input) = 0;
  // a[i] - b[i] for two such inputs, which may be known where neither side is.
  virtual std::optional<Elements> known_differences(int a, int b) = 0;
  // The shape that a vector of sizes describes. Fails on a negative size.
  Shape known_shape(int input);

  // The shapes of the results of calling one of `functions` on the inputs from `first_input` on.
  virtual Shapes CallShapes(absl::Span<const FunctionName> functions, int first_input) = 0;
  // What stays true of the inputs, however often `body` is applied to them.
  virtual Shapes LoopShapes(const FunctionName& condition, const FunctionName& body) = 0;

  // "input 1 (perm)", for messages.
  std::string InputName(int input) const;

 protected:
  Op() = default;
  virtual ~Op() = default;
  int Position(int input) const { return input < 0 ? input + num_inputs() : input; }

  // The implementation sets these for each node.
  const Form* form_ = nullptr;
  absl::InlinedVector<const Shape*, 8> shapes_;
};

// What a graph's tensor has become during lowering: an HLO array, or a handle to something that the
// legalizer keeps track of.
class Operand {
 public:
  enum class Kind : uint8_t {
    kArray,
    kResource,  // A variable, a TensorArray or a stack: mutable state that holds an Operand.
    kList,      // A TensorList, which is a value.
    kMissing,   // It could not be lowered, or is a string; or the state of an unset resource.
  };

  Operand() = default;
  Operand(hlo::Value array) : value_(array), kind_(Kind::kArray) {}
  Operand(Kind kind, uint32_t index) : index_(index), kind_(kind) {}

  Kind kind() const { return kind_; }
  hlo::Value value() const { return value_; }
  uint32_t index() const { return index_; }
  bool operator==(const Operand&) const = default;

 private:
  hlo::Value value_;
  uint32_t index_ = 0;
  Kind kind_ = Kind::kMissing;
};

using Results = Outputs<Operand>;

// A sequence of equally shaped items, in storage of a static capacity.
struct List {
  DType type = DType::kInvalid;  // kVariant if the items are lists.
  Shape element;                 // Static once there is a buffer.
  int64_t capacity = 0;          // Never less than the length.
  bool fixed = false;            // The capacity is known to suffice, so a push need not grow it.
  bool accumulates = false;      // Writes to one place add up, as in a gradient array.
  hlo::Value length;             // An int32 scalar.
  hlo::Value buffer;             // [capacity, element...]; null while every item is zero or unset.
  // In place of a buffer, for items that are lists: one list, whose length and storage have a
  // further leading axis of `capacity`.
  std::vector<List> nested;
  // In place of a buffer too: the constant that every item is. The gradient of a loop pops sizes
  // that the loop pushed on each trip, and needs them at compile time.
  hlo::Value repeated;
  bool vacant = false;  // It has never had an item.
};

// A node, as its lowering sees it. Its shape rule has accepted the inputs, and the results are
// checked against that rule and the signature.
class Lowering : public Op {
 public:
  hlo::Builder& builder() const { return *builder_; }
  virtual Target target() const = 0;

  // Fails unless the input is an array.
  hlo::Value input(int index) const;
  hlo::Values inputs(int first, int count) const;
  const Operand& operand(int index) const { return operands_[Position(index)]; }

  // For the inputs in `constant_inputs`.
  const Tensor& constant(int input);
  Dims ints(int input) { return constant(input).ToInts(); }
  int64_t integer(int input);  // Fails if there is not exactly one element.

  // What the shape rule gave. Fails if that is not static.
  const Dims& output_dims(int output = 0) const;
  // The size of an axis, as a scalar of an integer type. For the inputs in `shape_inputs`, use
  // only this and shape(): during shape inference they have no value.
  virtual hlo::Value size(int input, int axis, DType type) = 0;

  // The value of the variable behind an input, and a new value for it.
  hlo::Value Read(int input);
  void Write(int input, hlo::Value value);
  // The same for any resource. One that was never set gives kMissing.
  virtual Operand Load(const Operand& resource) = 0;
  // Fails where only running could tell.
  virtual bool IsSet(const Operand& resource) = 0;
  virtual void Store(const Operand& resource, const Operand& state) = 0;
  // A resource of this node's own. With a `name`, one for each (owner, name), made on first use;
  // a name without an owner is that of a shared variable.
  virtual Operand NewResource(const Operand& state, const Operand& owner = {},
                              std::string_view name = {}) = 0;

  virtual List ListOf(const Operand& list) = 0;
  virtual Operand MakeList(const List& list) = 0;

  // Lowers a function in place.
  virtual Results Call(const FunctionName& function, absl::Span<const Operand> arguments) = 0;
  // Runs one of `branches` on the inputs from `first_input` on; `selector` as for Conditional.
  virtual Results Branch(hlo::Value selector, absl::Span<const FunctionName> branches,
                         int first_input) = 0;
  // Applies `body` to the inputs for as long as `condition` holds.
  virtual Results Loop(const FunctionName& condition, const FunctionName& body) = 0;

  // The token that orders host transfers, through calls, branches and loops.
  virtual hlo::Value token() = 0;
  virtual void set_token(hlo::Value token) = 0;
  // Records that this node checks something which only running could decide.
  virtual void LeaveUnchecked() = 0;
  // Records that its check fails whenever it runs: an error, unless that too is up to the run.
  virtual void FailsIfRun(std::string_view message) { Fail("{}", message); }

 protected:
  Lowering() = default;
  ~Lowering() override = default;

  // The implementation sets these for each node.
  hlo::Builder* builder_ = nullptr;
  absl::InlinedVector<Operand, 8> operands_;
  Shapes output_shapes_;
};

}  // namespace trestle
