// Reductions, sorts, linear algebra and random numbers.
#include <algorithm>

#include "hlo/state.h"
#include "trestle/base/error.h"

namespace trestle::hlo {
namespace {

using enum Opcode;
using State = Builder::State;

Values Unpacked(Value result) {
  if (IsArray(result.full_type())) return {result};
  Values parts(result.full_type().parts.size());
  for (int64_t i = 0; i < std::ssize(parts); ++i) parts[i] = GetTupleElement(result, i);
  return parts;
}

Details OverWindows(State& state, const Window& window, absl::Span<const ComputationId> called) {
  return {.attributes = state.Keep(
              WindowAttributes{state.Common({}, called), state.KeepAll<WindowAxis>(window)})};
}

Details Contraction(Value a, const Attributes* attributes, Precision precision, DType result) {
  return {.type = &a.builder().ArrayType(result == DType::kInvalid ? a.type() : result, {}),
          .attributes = attributes,
          .number = static_cast<int32_t>(precision)};
}

Value Draw(Opcode opcode, Value a, Value b, Ints dims) {
  return StateOf(a).Emit(opcode, {a, b}, {.type = &a.builder().ArrayType(a.type(), dims)});
}

}  // namespace

Value IdentityOf(Builder& builder, Combiner combiner, DType type) {
  switch (combiner) {
    case Combiner::kMultiply:
      return builder.Scalar(type, 1);
    case Combiner::kAnd:
      return builder.Scalar(type, type == DType::kBool ? 1 : -1);
    case Combiner::kMin:
      return Highest(builder, type);
    case Combiner::kMax:
      return Lowest(builder, type);
    default:
      return builder.Scalar(type, 0);
  }
}

Value Reduce(Value x, Combiner combiner, Ints axes) {
  if (axes.empty()) return x;
  Builder& builder = x.builder();
  State& state = builder.state();
  const Value initial = IdentityOf(builder, combiner, x.type());
  const ComputationId combine = builder.ScalarFunction(combiner, x.type());
  const Value reduced =
      state.Emit(kReduce, {x, initial}, {.attributes = state.Keep(state.Common(axes, {combine}))});
  if (x.is_dynamic()) return reduced;
  if (x.size() == 0) return BroadcastTo(initial, reduced.dims());
  return reduced.size() == x.size() ? Reshape(x, reduced.dims()) : reduced;
}

Values Reduce(ValueSpan inputs, ValueSpan initial, ComputationId combine, Ints axes) {
  Require(!inputs.empty() && inputs.size() == initial.size(),
          "a reduction has {} inputs and {} initial values", inputs.size(), initial.size());
  State& state = StateOf(inputs[0]);
  Values operands(inputs.begin(), inputs.end());
  operands.insert(operands.end(), initial.begin(), initial.end());
  return Unpacked(
      state.Emit(kReduce, operands, {.attributes = state.Keep(state.Common(axes, {combine}))}));
}

Value ReduceWindow(Value x, Combiner combiner, const Window& window) {
  const Value initial = IdentityOf(x.builder(), combiner, x.type());
  return ReduceWindow(x, initial, x.builder().ScalarFunction(combiner, x.type()), window);
}

Value ReduceWindow(Value x, Value initial, ComputationId combine, const Window& window) {
  return StateOf(x).Emit(kReduceWindow, {x, initial}, OverWindows(StateOf(x), window, {combine}));
}

Value SelectAndScatter(Value x, ComputationId select, const Window& window, Value source,
                       Value initial, ComputationId scatter) {
  return StateOf(x).Emit(kSelectAndScatter, {x, source, initial},
                         OverWindows(StateOf(x), window, {select, scatter}));
}

Values Sort(ValueSpan inputs, int64_t axis, ComputationId less, bool stable) {
  Require(!inputs.empty(), "there is nothing to sort");
  State& state = StateOf(inputs[0]);
  const Attributes sort = state.Common({NormalizeAxis(axis, inputs[0].rank())}, {less});
  const Value sorted =
      state.Emit(kSort, inputs, {.attributes = state.Keep(sort), .number = stable ? 1 : 0});
  return inputs[0].dim(axis) <= 1 ? Values(inputs.begin(), inputs.end()) : Unpacked(sorted);
}

Value Dot(Value a, Value b, const DotDims& dims, Precision precision, DType result) {
  State& state = StateOf(a);
  const DotAttributes dot{{},
                          state.KeepInts(dims.lhs_contracting),
                          state.KeepInts(dims.rhs_contracting),
                          state.KeepInts(dims.lhs_batch),
                          state.KeepInts(dims.rhs_batch)};
  const Value product =
      state.Emit(kDot, {a, b}, Contraction(a, state.Keep(dot), precision, result));
  return a.size() == 0 || b.size() == 0 ? FullLike(product, 0) : product;
}

Value Convolution(Value x, Value kernel, const ConvDims& dims, Window window, Precision precision,
                  DType result) {
  State& state = StateOf(x);
  Require(window.size() == dims.kernel_spatial.size(),
          "a convolution over {} axes has a window of {}", dims.kernel_spatial.size(),
          window.size());
  for (size_t i = 0; i < window.size(); ++i) window[i].size = kernel.dim(dims.kernel_spatial[i]);
  const ConvAttributes conv{
      {{}, state.KeepAll<WindowAxis>(window)},
      state.KeepInts(Joined({dims.input_batch, dims.input_feature}, dims.input_spatial)),
      state.KeepInts(
          Joined({dims.kernel_input_feature, dims.kernel_output_feature}, dims.kernel_spatial)),
      state.KeepInts(Joined({dims.output_batch, dims.output_feature}, dims.output_spatial)),
      dims.feature_groups,
      dims.batch_groups};
  const Value product =
      state.Emit(kConvolution, {x, kernel}, Contraction(x, state.Keep(conv), precision, result));
  return x.size() == 0 || product.size() == 0 ? FullLike(product, 0) : product;
}

Value Cholesky(Value a, bool lower) {
  return StateOf(a).Emit(kCholesky, {a}, {.number = lower ? 1 : 0});
}

Value TriangularSolve(Value a, Value b, const TriangularOptions& options) {
  State& state = StateOf(a);
  return state.Emit(kTriangularSolve, {a, b},
                    {.attributes = state.Keep(TriangularAttributes{{}, options})});
}

Value Fft(Value x, FftKind kind, Ints lengths) {
  State& state = StateOf(x);
  return state.Emit(kFft, {x},
                    {.attributes = state.Keep(FftAttributes{{}, state.KeepInts(lengths)}),
                     .number = static_cast<int32_t>(kind)});
}

Value RngUniform(Value low, Value high, Ints dims) { return Draw(kRngUniform, low, high, dims); }
Value RngNormal(Value mean, Value deviation, Ints dims) {
  return Draw(kRngNormal, mean, deviation, dims);
}

std::pair<Value, Value> RngBits(RngAlgorithm algorithm, Value state, DType type, Ints dims) {
  Builder& builder = state.builder();
  const Type& result = builder.TupleType({&state.full_type(), &builder.ArrayType(type, dims)});
  const Values parts = Unpacked(builder.state().Emit(
      kRngBits, {state}, {.type = &result, .number = static_cast<int32_t>(algorithm)}));
  return {parts[0], parts[1]};
}

}  // namespace trestle::hlo
