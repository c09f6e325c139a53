#include "legalize/carry.h"

#include "ops/state/lists.h"
#include "trestle/hlo/instructions.h"

namespace trestle {
namespace {

using Kind = Operand::Kind;

hlo::Value TakeFront(hlo::ValueSpan& values) {
  const hlo::Value front = values.front();
  values.remove_prefix(1);
  return front;
}

// A size that is dynamic on one side becomes dynamic on the other.
hlo::Value AccommodateArray(hlo::Value value, hlo::Value other, std::string_view what) {
  Require(value.type() == other.type(), "{} is {} on one path and {} on another", what,
          value.type(), other.type());
  Require(value.shape() == other.shape(), Cause::kDynamicShape,
          "{} has the shape {} on one path and {} on another, but XLA needs one static shape", what,
          value.shape(), other.shape());
  for (int axis = 0; axis < other.rank(); ++axis) {
    if (other.is_dynamic(axis) && !value.is_dynamic(axis)) {
      value = hlo::SetDimensionSize(value, hlo::DimensionSize(value, axis), axis);
    }
  }
  return value;
}

}  // namespace

void Flatten(const Legalizer& run, const Operand& operand, hlo::Values& values) {
  if (operand.kind() == Kind::kArray) values.push_back(operand.value());
  if (operand.kind() != Kind::kList) return;
  List list = run.ListOf(operand);
  values.push_back(list.length);
  for (const hlo::Value* part : ops::StorageOf(list)) values.push_back(*part);
}

Operand Unflatten(Legalizer& run, const Operand& like, hlo::ValueSpan& values) {
  if (like.kind() == Kind::kArray) return TakeFront(values);
  if (like.kind() != Kind::kList) return like;
  List list = run.ListOf(like);
  list.length = TakeFront(values);
  for (hlo::Value* part : ops::StorageOf(list)) *part = TakeFront(values);
  return run.MakeList(list);
}

Operand Blank(Legalizer& run, const Operand& like) {
  if (like.kind() == Kind::kList) return run.MakeList(ops::Blank(run.ListOf(like)));
  if (like.kind() != Kind::kArray) return like;
  const hlo::Value value = like.value();
  if (value.full_type().kind == hlo::Type::Kind::kToken) return run.builder.NewToken();
  return AccommodateArray(run.builder.Scalar(value.type(), 0, value.dims()), value, "");
}

Operand Accommodate(Legalizer& run, const Operand& operand, const Operand& other,
                    std::string_view what) {
  if (other.kind() == Kind::kMissing) return operand;
  if (operand.kind() == Kind::kMissing) return Blank(run, other);
  Require(operand.kind() == other.kind(), "{} is of different kinds on two paths", what);
  if (operand.kind() == Kind::kArray) return AccommodateArray(operand.value(), other.value(), what);
  if (operand.kind() == Kind::kList) {
    return run.MakeList(ops::Accommodate(run.ListOf(operand), ops::Blank(run.ListOf(other))));
  }
  Require(operand == other, Cause::kUnsupported,
          "{} is one resource on one path and another on another, but which resource an op uses "
          "must be known at compile time",
          what);
  return operand;
}

bool SameLayout(const Legalizer& run, const Operand& a, const Operand& b) {
  if (a.kind() != b.kind()) return false;
  if (a.kind() == Kind::kArray) return &a.value().full_type() == &b.value().full_type();
  return a.kind() != Kind::kList || ops::SameLayout(run.ListOf(a), run.ListOf(b));
}

}  // namespace trestle
