// One function for each HLO instruction, with XLA's semantics, and the commonest shorthands.
// An instruction that would change nothing (a reshape to the same sizes, a convert to the same
// type, a whole slice) is not made. Operands never mix element types: convert them first.
#pragma once

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/functional/function_ref.h"
#include "trestle/hlo/builder.h"
#include "trestle/hlo/value.h"

namespace trestle::hlo {

// ---- Constants shaped after a value.

Value ScalarLike(Value like, Term number);
Value FullLike(Value like, Term number);
// The least and greatest value of a type, as a scalar: infinite where the type has infinities.
Value Lowest(Builder& builder, DType type);
Value Highest(Builder& builder, DType type);

// ---- Elementwise. Operands broadcast by NumPy's rule.

Value Abs(Value x);  // Of a complex number, real. Takes unsigned types too.
Value Ceil(Value x);
Value Clz(Value x);
Value Cos(Value x);
Value Erf(Value x);
Value Exp(Value x);
Value Expm1(Value x);
Value Floor(Value x);
Value Imag(Value x);
Value IsFinite(Value x);
Value Log(Value x);
Value Log1p(Value x);
Value Logistic(Value x);
Value Not(Value x);  // Logical or bitwise, by type.
Value PopulationCount(Value x);
Value Real(Value x);
Value RoundAway(Value x);
Value RoundEven(Value x);
Value Rsqrt(Value x);
Value Sign(Value x);
Value Sin(Value x);
Value Sqrt(Value x);
Value Tan(Value x);
Value Tanh(Value x);
Value operator-(Value x);
Value Conj(Value x);   // A real x itself.
Value IsNan(Value x);  // False for integers.

Value operator+(Term a, Term b);
Value operator-(Term a, Term b);
Value operator*(Term a, Term b);
Value operator/(Term a, Term b);  // Integers round toward zero.
Value operator%(Term a, Term b);  // Takes the sign of `a`.
Value operator&(Term a, Term b);  // Logical or bitwise, by type.
Value operator|(Term a, Term b);
Value operator^(Term a, Term b);
Value ShiftLeft(Term a, Term b);
Value ShiftRightArithmetic(Term a, Term b);
Value ShiftRightLogical(Term a, Term b);
Value Max(Term a, Term b);  // Both spread NaN.
Value Min(Term a, Term b);
Value Pow(Term a, Term b);
Value Atan2(Term y, Term x);
Value Complex(Term real, Term imaginary);
Value Combine(Combiner combiner, Value a, Value b);

// The total order of floats is -NaN < -Inf < ... < -0 < +0 < ... < Inf < NaN.
enum class Order : uint8_t { kPartial, kTotal };
Value Eq(Term a, Term b, Order order = Order::kPartial);
Value Ne(Term a, Term b, Order order = Order::kPartial);
Value Lt(Term a, Term b, Order order = Order::kPartial);
Value Le(Term a, Term b, Order order = Order::kPartial);
Value Gt(Term a, Term b, Order order = Order::kPartial);
Value Ge(Term a, Term b, Order order = Order::kPartial);

Value Select(Value condition, Term then, Term otherwise);
Value Clamp(Term low, Value x, Term high);
// Complex to real keeps the real part, and anything to bool compares with zero.
Value Convert(Value x, DType type);
// Between widths, the narrower type has one more, last axis.
Value Bitcast(Value x, DType type);
Value ReducePrecision(Value x, int exponent_bits, int mantissa_bits);

// ---- Moving data. Axes are not negative, except where one `axis` is taken.

Value Reshape(Value x, Ints dims);
Value Transpose(Value x, Ints permutation);
Value Reverse(Value x, Ints axes);
// Axis i of x, of the same size or of size one, becomes axis `axes[i]` of the result.
Value BroadcastInDim(Value x, Ints dims, Ints axes);
Value BroadcastTo(Value x, Ints dims);  // By NumPy's rule.
Value Concat(ValueSpan parts, int64_t axis);
Value Slice(Value x, Ints starts, Ints limits, Ints strides = {});
Value SliceAxis(Value x, int64_t axis, int64_t start, int64_t limit, int64_t stride = 1);
// `starts` are integer scalars, and are clamped so that the slice fits.
Value DynamicSlice(Value x, ValueSpan starts, Ints sizes);
Value DynamicUpdateSlice(Value x, Value update, ValueSpan starts);
// The same along one axis, taking the others whole.
Value DynamicSliceAxis(Value x, int64_t axis, Value start, int64_t size);
Value DynamicUpdateAxis(Value x, Value update, int64_t axis, Value start);
// Negative edges cut.
Value Pad(Value x, Term fill, Ints low, Ints high, Ints interior = {});
Value PadAxis(Value x, Term fill, int64_t axis, int64_t low, int64_t high, int64_t interior = 0);
Value InsertAxis(Value x, int64_t axis);  // Of size one; `axis` is its place in the result.
Value RemoveAxis(Value x, int64_t axis);
Value SwapLastTwoAxes(Value x);

struct GatherDims {
  Dims offset_dims;
  Dims collapsed_slice_dims;
  Dims start_index_map;
  int64_t index_vector_dim = 0;
};
Value Gather(Value x, Value indices, const GatherDims& dims, Ints slice_sizes, bool sorted = false);

struct ScatterDims {
  Dims update_window_dims;
  Dims inserted_window_dims;
  Dims scatter_dims_to_operand_dims;
  int64_t index_vector_dim = 0;
};
// Updates that fall outside x are dropped.
Value Scatter(Value x, Value indices, Value updates, ComputationId combine, const ScatterDims& dims,
              bool sorted = false, bool unique = false);

Value Tuple(Builder& builder, ValueSpan parts);
Value GetTupleElement(Value tuple, int64_t index);
Value OptimizationBarrier(Value x);

// ---- Sizes known only at run time, within a static bound.

Value SetDimensionSize(Value x, Value size, int64_t axis);
Value RemoveDynamicSize(Value x, int64_t axis);
Value DimensionSize(Value x, int64_t axis);  // An int32 scalar; a constant for a static axis.

// ---- Reductions and windows.

// The value that leaves the combiner's other operand as it is.
Value IdentityOf(Builder& builder, Combiner combiner, DType type);
Value Reduce(Value x, Combiner combiner, Ints axes);
// `combine` takes the accumulators, then the new elements.
Values Reduce(ValueSpan inputs, ValueSpan initial, ComputationId combine, Ints axes);

struct WindowAxis {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t pad_low = 0;
  int64_t pad_high = 0;
  int64_t window_dilation = 1;
  int64_t base_dilation = 1;
  bool reversed = false;
};
using Window = std::vector<WindowAxis>;

Value ReduceWindow(Value x, Combiner combiner, const Window& window);
Value ReduceWindow(Value x, Value initial, ComputationId combine, const Window& window);
Value SelectAndScatter(Value x, ComputationId select, const Window& window, Value source,
                       Value initial, ComputationId scatter);

// `less` takes two elements of the first input, then two of the second, and so on.
Values Sort(ValueSpan inputs, int64_t axis, ComputationId less, bool stable = true);

// ---- Linear algebra.

enum class Precision : uint8_t { kDefault, kHigh, kHighest };

// The result has the batch axes, then the other axes of `a`, then those of `b`.
struct DotDims {
  Dims lhs_contracting;
  Dims rhs_contracting;
  Dims lhs_batch;
  Dims rhs_batch;
};
// `result` is the operands' type unless given.
Value Dot(Value a, Value b, const DotDims& dims, Precision precision = Precision::kDefault,
          DType result = DType::kInvalid);

struct ConvDims {
  int64_t input_batch = 0;
  int64_t input_feature = 0;
  Dims input_spatial;
  int64_t kernel_input_feature = 0;
  int64_t kernel_output_feature = 0;
  Dims kernel_spatial;
  int64_t output_batch = 0;
  int64_t output_feature = 0;
  Dims output_spatial;
  int64_t feature_groups = 1;
  int64_t batch_groups = 1;
};
// `window` has the spatial axes only; their sizes are taken from the kernel.
Value Convolution(Value x, Value kernel, const ConvDims& dims, Window window,
                  Precision precision = Precision::kDefault, DType result = DType::kInvalid);

Value Cholesky(Value a, bool lower);
struct TriangularOptions {
  enum class Transpose : uint8_t { kNo = 1, kYes = 2, kAdjoint = 3 };
  bool left_side = true;
  bool lower = true;
  bool unit_diagonal = false;
  Transpose transpose = Transpose::kNo;
};
Value TriangularSolve(Value a, Value b, const TriangularOptions& options);

enum class FftKind : uint8_t { kForward, kInverse, kRealForward, kRealInverse };
Value Fft(Value x, FftKind kind, Ints lengths);

// ---- Random numbers. The first two draw afresh on every run.

Value RngUniform(Value low, Value high, Ints dims);
Value RngNormal(Value mean, Value deviation, Ints dims);
enum class RngAlgorithm : uint8_t { kDefault, kThreeFry, kPhilox };
// Returns the new state and the bits.
std::pair<Value, Value> RngBits(RngAlgorithm algorithm, Value state, DType type, Ints dims);

// ---- Control flow. Bodies may use the values around them.

// State that the body returns unchanged comes back as the initial value itself.
Values While(ValueSpan initial, absl::FunctionRef<Value(ValueSpan)> condition,
             absl::FunctionRef<Values(ValueSpan)> body);
Values While(Builder& builder, ValueSpan initial, const Block& condition, const Block& body);
// Runs body(i, state) for the int32 i in [0, count). `initial` is not empty.
Values For(Term count, ValueSpan initial, absl::FunctionRef<Values(Value, ValueSpan)> body);
// A bool selector takes the first branch when true, and the second when false. An int32 one takes
// that branch, or the last if there is no such one. The blocks have no arguments.
Values Conditional(Value selector, absl::Span<const Block> branches);

// ---- Other devices, and the host. These are kept even if nothing uses their results.

using ReplicaGroups = std::vector<std::vector<int64_t>>;
Value ReplicaId(Builder& builder);  // A uint32 scalar.
// With `across_partitions`, the instruction gets a channel id of its own.
Value AllReduce(Value x, Combiner combiner, const ReplicaGroups& groups,
                bool across_partitions = false);
Value ReduceScatter(Value x, Combiner combiner, const ReplicaGroups& groups, int64_t axis,
                    int64_t shards);
Value AllToAll(Value x, int64_t split_axis, int64_t concat_axis, int64_t count,
               const ReplicaGroups& groups);
Value CollectivePermute(Value x, absl::Span<const std::pair<int64_t, int64_t>> source_target);

Value AfterAll(ValueSpan tokens);
// A transfer and its -done, on a new channel id, pinned to logical core `core`. `rendezvous` is
// the full name of TensorFlow's channel. Returns the new token; or the value, then the token.
Value SendToHost(Value x, Value token, std::string_view rendezvous, int64_t core);
std::pair<Value, Value> ReceiveFromHost(const Type& type, Value token, std::string_view rendezvous,
                                        int64_t core);

struct CustomCallOptions {
  std::string_view config;
  absl::Span<const ComputationId> computations;
  bool has_side_effect = false;
};
Value CustomCall(std::string_view target, ValueSpan operands, const Type& result,
                 const CustomCallOptions& options = {});

}  // namespace trestle::hlo
