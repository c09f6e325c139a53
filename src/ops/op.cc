#include "trestle/ops/op.h"

#include <algorithm>

#include "trestle/base/limits.h"

namespace trestle {
namespace {

std::string_view KindName(Operand::Kind kind) {
  if (kind == Operand::Kind::kResource) return "a resource";
  return kind == Operand::Kind::kList ? "a TensorList" : "nothing";
}

}  // namespace

std::string Op::InputName(int input) const {
  input = Position(input);
  int end = 0;
  for (const Signature::Arg& arg : form_->signature->inputs) {
    end += form_->count(arg);
    if (input < end) return Format("input {} ({})", input, arg.name);
  }
  return Format("input {}", input);
}

Shape Op::shape(int input, int rank) const {
  const Shape& found = shape(input);
  if (!found.has_rank()) return Shape::OfRank(rank);
  if (found.rank() != rank) {
    Fail("{} must have rank {}, but has the shape {}", InputName(input), rank, found);
  }
  return found;
}

const Shape& Op::shape_at_least(int input, int rank) const {
  const Shape& found = shape(input);
  if (found.has_rank() && found.rank() < rank) {
    Fail("{} must have rank {} or more, but has the shape {}", InputName(input), rank, found);
  }
  return found;
}

Shape Op::held_shape(int input) {
  const ShapeFact handle = fact(input);
  return handle.held.empty() ? Shape() : handle.held.front().shape;
}

std::optional<Dims> Op::known_ints(int input) {
  const Tensor* value = known(input);
  return value == nullptr ? std::nullopt : std::optional(value->ToInts());
}

std::optional<int64_t> Op::known_int(int input) {
  if (!Compatible(shape(input).size(), 1)) {
    Fail("{} must be one number, but has the shape {}", InputName(input), shape(input));
  }
  const Tensor* value = known(input);
  return value == nullptr ? std::nullopt : std::optional(value->Int());
}

Shape Op::known_shape(int input) {
  if (shape(input).rank() > 1) {
    Fail("{} must be a vector of sizes, but has the shape {}", InputName(input), shape(input));
  }
  const int64_t rank = shape(input).size();
  if (rank == kUnknown) return {};
  Dims dims = Shape::OfRank(rank).dims();
  const auto set = [&](int64_t axis, int64_t size) {
    if (size < 0) Fail("{} has the negative size {}", InputName(input), size);
    dims[axis] = size;
  };
  if (const Tensor* whole = known(input)) {
    for (int64_t axis = 0; axis < rank; ++axis) set(axis, whole->Int(axis));
  } else if (const std::optional<Elements> sizes = known_elements(input)) {
    for (int64_t axis = 0; axis < std::min(rank, std::ssize(*sizes)); ++axis) {
      if (const std::optional<int64_t> size = (*sizes)[axis]) set(axis, *size);
    }
  }
  return dims;
}

hlo::Value Lowering::input(int index) const {
  const Operand& found = operand(index);
  if (found.kind() != Operand::Kind::kArray) {
    Fail(Cause::kType, "{} is {}, where the lowering needs an array", InputName(index),
         KindName(found.kind()));
  }
  return found.value();
}

hlo::Values Lowering::inputs(int first, int count) const {
  hlo::Values values;
  values.reserve(count);
  for (int i = 0; i < count; ++i) values.push_back(input(first + i));
  return values;
}

const Tensor& Lowering::constant(int input) {
  const Tensor* value = known(input);
  if (value == nullptr)
    Fail(Cause::kNotConstant, "{} must be known at compile time", InputName(input));
  return *value;
}

int64_t Lowering::integer(int input) {
  const std::optional<int64_t> value = known_int(input);
  return value ? *value : constant(input).Int();
}

const Dims& Lowering::output_dims(int output) const {
  Require(output < std::ssize(output_shapes_) && output_shapes_[output].shape.is_static(),
          Cause::kDynamicShape, "the shape of output {} is not known at compile time", output);
  return output_shapes_[output].shape.dims();
}

hlo::Value Lowering::Read(int input) {
  const Operand state = Load(operand(input));
  if (state.kind() == Operand::Kind::kMissing) {
    Fail("the variable at {} is read before it has a value", InputName(input));
  }
  if (state.kind() != Operand::Kind::kArray) Fail("{} is not a variable", InputName(input));
  return state.value();
}

void Lowering::Write(int input, hlo::Value value) { Store(operand(input), value); }

}  // namespace trestle
