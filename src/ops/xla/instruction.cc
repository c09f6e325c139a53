// Ops that each spell one HLO instruction. The builder checks their operands.
#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

#include "ops/array/geometry.h"
#include "ops/prelude.h"
#include "ops/xla/message.h"

namespace trestle::ops {
namespace {

Dims ToDims(Ints values) { return {values.begin(), values.end()}; }

// The shape that `make` gives the first `arrays` inputs, as the builder derives it. Of the inputs
// after those it needs the values. Unless all that is known, `otherwise`.
Shapes ShapeByTrial(Op& op, int arrays, Value (*make)(Op&, ValueSpan), const Shape& otherwise) {
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (i < arrays ? !op.shape(i).is_static() : op.known(i) == nullptr) return otherwise;
  }
  Builder trial("trial");
  Values inputs;
  for (int i = 0; i < arrays; ++i)
    inputs.push_back(trial.Unknown(trial.ArrayType(op.type(i), op.shape(i).dims())));
  return make(op, inputs).shape();
}

// An input that is known, and has these sizes.
Dims Listed(Op& op, int input, Ints dims) {
  const Tensor* known = op.known(input);
  if (known == nullptr || known->dims() != dims) {
    Fail("{} must be a constant of shape {}, but has shape {}", op.InputName(input), dims,
         op.shape(input));
  }
  return known->ToInts();
}

// Reads the inputs that describe a window. kNone leaves a field at one.
constexpr int kNone = -1;
struct WindowInputs {
  int sizes, strides, padding;
  int base_dilations = kNone;
  int window_dilations = kNone;
};
Window WindowIn(Op& op, int64_t rank, const WindowInputs& inputs) {
  Window window(rank);
  const auto fill = [&](int input, int64_t WindowAxis::* field) {
    if (input == kNone || op.shape(input).size() == 0) return;
    const Dims values = Listed(op, input, {rank});
    for (int64_t a = 0; a < rank; ++a) window[a].*field = values[a];
  };
  fill(inputs.sizes, &WindowAxis::size);
  fill(inputs.strides, &WindowAxis::stride);
  fill(inputs.base_dilations, &WindowAxis::base_dilation);
  fill(inputs.window_dilations, &WindowAxis::window_dilation);
  if (op.shape(inputs.padding).size() == 0) return window;
  const Dims padding = Listed(op, inputs.padding, {rank, 2});
  for (int64_t a = 0; a < rank; ++a) {
    window[a].pad_low = padding[2 * a];
    window[a].pad_high = padding[(2 * a) + 1];
  }
  return window;
}

// The function that an attribute names, applied to scalars of these types.
ComputationId FunctionIn(Lowering& op, std::string_view key, absl::Span<const DType> types) {
  const FunctionName& function = op.attr(key).function();
  return op.builder().ScalarFunction(types, [&](ValueSpan arguments) {
    Values results;
    for (const Operand& result :
         op.Call(function, std::vector<Operand>(arguments.begin(), arguments.end()))) {
      Require(result.kind() == Operand::Kind::kArray, "the function {} must return numbers",
              function.name);
      results.push_back(result.value());
    }
    return results;
  });
}

ComputationId BinaryFunctionIn(Lowering& op, std::string_view key) {
  return FunctionIn(op, key, {op.type(0), op.type(0)});
}

// ---- Moving data.

// The input of lower rank, or the second, gets axes of size one.
Shapes BroadcastHelperShapes(Op& op) {
  Shapes shapes = {op.shape(0), op.shape(1)};
  const std::optional<Dims> axes = op.known_ints(2);
  if (!op.shape(0).has_rank() || !op.shape(1).has_rank()) return {};
  const int lesser = op.shape(0).rank() < op.shape(1).rank() ? 0 : 1;
  const Shape& small = op.shape(lesser);
  const int rank = op.shape(1 - lesser).rank();
  if (!axes) {
    shapes[lesser] = small.rank() == 0 ? Shape() : Shape::OfRank(rank);
    return shapes;
  }
  if (axes->empty() && (small.rank() == 0 || small.rank() == rank)) return shapes;
  Require(std::ssize(*axes) == small.rank() &&
              std::ranges::adjacent_find(*axes, std::greater_equal<>()) == axes->end() &&
              axes->front() >= 0 && axes->back() < rank,
          "broadcast_dims is {}, but needs an ascending axis below {} for each axis of shape {}",
          *axes, rank, small);
  Dims dims(rank, 1);
  for (int a = 0; a < small.rank(); ++a) dims[(*axes)[a]] = small.dim(a);
  shapes[lesser] = dims;
  return shapes;
}

Results LowerBroadcastHelper(Lowering& op) {
  return {Reshape(op.input(0), op.output_dims(0)), Reshape(op.input(1), op.output_dims(1))};
}

Values Entries(Value vector) {
  Values entries;
  for (int64_t i = 0; i < vector.size(); ++i)
    entries.push_back(Reshape(SliceAxis(vector, 0, i, i + 1), {}));
  return entries;
}

// The shape of input 0, given that `starts` has an entry for each of its axes.
Shape IndexedShape(Op& op, int starts) {
  const int64_t rank = op.shape(starts, 1).dim(0);
  return rank == kUnknown ? op.shape(0) : Merge(op.shape(0), Shape::OfRank(rank));
}

Shapes DynamicSliceShape(Op& op) {
  return Merge(op.known_shape(2), WithoutSizes(IndexedShape(op, 1)));
}

Results LowerDynamicSlice(Lowering& op) {
  return DynamicSlice(op.input(0), Entries(op.input(1)), op.output_dims());
}

Results LowerDynamicUpdate(Lowering& op) {
  return DynamicUpdateSlice(op.input(0), op.input(1), Entries(op.input(2)));
}

Shapes PadShape(Op& op) {
  op.RequireScalar(1);
  const Shape x = IndexedShape(op, 2);
  if (!x.has_rank() || op.known(2) == nullptr || op.known(3) == nullptr || op.known(4) == nullptr)
    return WithoutSizes(x);
  const Dims low = Listed(op, 2, {x.rank()});
  const Dims high = Listed(op, 3, {x.rank()});
  const Dims interior = Listed(op, 4, {x.rank()});
  Builder trial("trial");
  Dims dims = x.dims();
  for (int a = 0; a < x.rank(); ++a) {
    if (dims[a] != kUnknown)
      dims[a] =
          PadAxis(trial.Scalar(kBool, 0, {dims[a]}), 0, 0, low[a], high[a], interior[a]).size();
  }
  return dims;
}

Results LowerPad(Lowering& op) {
  return Pad(op.input(0), op.input(1), op.ints(2), op.ints(3), op.ints(4));
}

Value MakeGather(Op& op, ValueSpan inputs) {
  const auto numbers = MessageIn<proto::GatherDimensionNumbers>(op, "dimension_numbers");
  Require(numbers.operand_batching_dims().empty(), Cause::kUnsupported,
          "a gather with batching axes is not lowered");
  return Gather(inputs[0], inputs[1],
                {ToDims(numbers.offset_dims()), ToDims(numbers.collapsed_slice_dims()),
                 ToDims(numbers.start_index_map()), numbers.index_vector_dim()},
                Listed(op, 2, {inputs[0].rank()}), op.attr("indices_are_sorted").boolean());
}

Results LowerScatter(Lowering& op) {
  const auto numbers = MessageIn<proto::ScatterDimensionNumbers>(op, "dimension_numbers");
  Require(numbers.input_batching_dims().empty(), Cause::kUnsupported,
          "a scatter with batching axes is not lowered");
  const ComputationId combine = BinaryFunctionIn(op, "update_computation");
  return Scatter(op.input(0), op.input(1), op.input(2), combine,
                 {ToDims(numbers.update_window_dims()), ToDims(numbers.inserted_window_dims()),
                  ToDims(numbers.scatter_dims_to_operand_dims()), numbers.index_vector_dim()},
                 op.attr("indices_are_sorted").boolean());
}

Results LowerBarrier(Lowering& op) {
  const Value barrier = OptimizationBarrier(Tuple(op.builder(), op.inputs(0, op.num_inputs())));
  Results results;
  for (int i = 0; i < op.num_inputs(); ++i) results.emplace_back(GetTupleElement(barrier, i));
  return results;
}

// ---- Contractions.

// The builder has one precision for both operands: the higher.
Precision PrecisionIn(const Op& op) {
  const auto config = MessageIn<proto::PrecisionConfig>(op, "precision_config");
  int highest = 0;
  for (const int precision : config.operand_precision()) highest = std::max(highest, precision);
  Require(highest <= proto::PrecisionConfig::HIGHEST, Cause::kUnsupported,
          "precision {} is not lowered", highest);
  return static_cast<Precision>(highest);
}

// Operands of two types, or of another kind than the result, are first converted to its type.
Values Factors(const Op& op, ValueSpan inputs) {
  const DType result = op.output_type();
  const DType type = inputs[0].type();
  if (type == inputs[1].type() && IsFloat(type) == IsFloat(result) &&
      IsComplex(type) == IsComplex(result)) {
    return {inputs[0], inputs[1]};
  }
  return {Convert(inputs[0], result), Convert(inputs[1], result)};
}

DotDims DotDimsIn(const Op& op) {
  const auto numbers = MessageIn<proto::DotDimensionNumbers>(op, "dimension_numbers");
  return {ToDims(numbers.lhs_contracting_dimensions()),
          ToDims(numbers.rhs_contracting_dimensions()), ToDims(numbers.lhs_batch_dimensions()),
          ToDims(numbers.rhs_batch_dimensions())};
}

// The sizes of the axes that are not among `axes`.
Dims SizesWithout(const Shape& shape, Ints axes) {
  const Dims others = OtherAxes(axes, shape.rank());
  Require(std::ssize(others) + std::ssize(axes) == shape.rank(),
          "{} are not distinct axes of shape {}", axes, shape);
  return Pick(shape.dims(), others);
}

Shapes DotShape(Op& op) {
  const Shape& a = op.shape(0);
  const Shape& b = op.shape(1);
  if (!a.has_rank() || !b.has_rank()) return {};
  const DotDims dims = DotDimsIn(op);
  const Dims rows = SizesWithout(a, Joined(dims.lhs_batch, dims.lhs_contracting));
  const Dims columns = SizesWithout(b, Joined(dims.rhs_batch, dims.rhs_contracting));
  Merge(Shape(Pick(a.dims(), dims.lhs_contracting)), Pick(b.dims(), dims.rhs_contracting));
  const Shape batch = Merge(Shape(Pick(a.dims(), dims.lhs_batch)), Pick(b.dims(), dims.rhs_batch));
  return Joined(batch.dims(), rows, columns);
}

Results LowerDot(Lowering& op) {
  const Values factors = Factors(op, op.inputs(0, 2));
  return Dot(factors[0], factors[1], DotDimsIn(op), PrecisionIn(op), op.output_type());
}

Value MakeConvolution(Op& op, ValueSpan inputs) {
  const auto numbers = MessageIn<proto::ConvolutionDimensionNumbers>(op, "dimension_numbers");
  const Attr* batch_groups = op.find_attr("batch_group_count");
  const ConvDims dims = {.input_batch = numbers.input_batch_dimension(),
                         .input_feature = numbers.input_feature_dimension(),
                         .input_spatial = ToDims(numbers.input_spatial_dimensions()),
                         .kernel_input_feature = numbers.kernel_input_feature_dimension(),
                         .kernel_output_feature = numbers.kernel_output_feature_dimension(),
                         .kernel_spatial = ToDims(numbers.kernel_spatial_dimensions()),
                         .output_batch = numbers.output_batch_dimension(),
                         .output_feature = numbers.output_feature_dimension(),
                         .output_spatial = ToDims(numbers.output_spatial_dimensions()),
                         .feature_groups = op.known_int(6).value_or(0),
                         .batch_groups = batch_groups != nullptr ? batch_groups->integer() : 1};
  const Window window = WindowIn(
      op, std::ssize(dims.input_spatial),
      {.sizes = kNone, .strides = 2, .padding = 3, .base_dilations = 4, .window_dilations = 5});
  const Values factors = Factors(op, inputs);
  return Convolution(factors[0], factors[1], dims, window, PrecisionIn(op), op.output_type());
}

// ---- Reductions, windows and sorts.

Shapes ReduceShapes(Op& op) {
  const int count = op.num_outputs();
  Shape shape;
  for (int i = 0; i < count; ++i) {
    shape = Merge(shape, op.shape(i));
    op.RequireScalar(count + i);
  }
  if (!shape.has_rank()) return {};
  return Shapes(count, SizesWithout(shape, op.attr("dimensions_to_reduce").integers()));
}

Results LowerReduce(Lowering& op) {
  const int count = op.num_outputs();
  const ComputationId reducer = FunctionIn(op, "reducer", op.form().input_types);
  return Reduce(op.inputs(0, count), op.inputs(count, count), reducer,
                op.attr("dimensions_to_reduce").integers());
}

Window ReductionWindow(Op& op) {
  return WindowIn(
      op, op.shape(0).rank(),
      {.sizes = 2, .strides = 3, .padding = 6, .base_dilations = 4, .window_dilations = 5});
}

Shapes ReduceWindowShape(Op& op) {
  const auto any_reduction = [](Op& node, ValueSpan inputs) {
    return ReduceWindow(inputs[0], Combiner::kAdd, ReductionWindow(node));
  };
  return ShapeByTrial(op, 2, any_reduction, WithoutSizes(op.shape(0)));
}

Results LowerReduceWindow(Lowering& op) {
  const ComputationId reducer = BinaryFunctionIn(op, "computation");
  return ReduceWindow(op.input(0), op.input(1), reducer, ReductionWindow(op));
}

Results LowerSelectAndScatter(Lowering& op) {
  const ComputationId select = BinaryFunctionIn(op, "select");
  const ComputationId scatter = BinaryFunctionIn(op, "scatter");
  const Window window = WindowIn(op, op.shape(0).rank(), {.sizes = 1, .strides = 2, .padding = 3});
  return SelectAndScatter(op.input(0), select, window, op.input(4), op.input(5), scatter);
}

Shapes SortShapes(Op& op) {
  Shape shape;
  for (int i = 0; i < op.num_outputs(); ++i) shape = Merge(shape, op.shape_at_least(i, 1));
  return Shapes(op.num_outputs(), shape);
}

std::vector<DType> ComparedTypes(const Op& op) {
  std::vector<DType> types;
  for (int i = 0; i < op.num_outputs(); ++i) types.insert(types.end(), 2, op.type(i));
  return types;
}

Results LowerSort(Lowering& op) {
  const ComputationId less = op.builder().ScalarFunction(ComparedTypes(op), [](ValueSpan pairs) {
    return Values{Lt(pairs[0], pairs[1], Order::kTotal)};
  });
  return Sort(op.inputs(0, op.num_outputs()), -1, less);
}

Results LowerVariadicSort(Lowering& op) {
  const ComputationId less = FunctionIn(op, "comparator", ComparedTypes(op));
  return Sort(op.inputs(0, op.num_outputs()), op.integer(-1), less, op.attr("is_stable").boolean());
}

Results LowerReducePrecision(Lowering& op) {
  const auto bits = [&](std::string_view key) {
    return static_cast<int>(std::clamp<int64_t>(op.attr(key).integer(), -1, 64));
  };
  return ReducePrecision(op.input(0), bits("exponent_bits"), bits("mantissa_bits"));
}

constexpr OpSpec Mirror(std::string_view name, ShapeRule shape, LowerRule lower,
                        InputSet constant_inputs = {}, Tier tier = kFallback) {
  return {.name = name,
          .tier = tier,
          .constant_inputs = constant_inputs,
          .shape = shape,
          .lower = lower};
}

// The slice's sizes go to the offset axes, and those of the indices to the others.
Shape PartlyKnownGather(Op& op) {
  const auto numbers = MessageIn<proto::GatherDimensionNumbers>(op, "dimension_numbers");
  const Shape& indices = op.shape(1);
  const std::optional<Dims> slice = op.known_ints(2);
  if (!indices.has_rank() || !slice) return {};
  Dims dims;
  for (int axis = 0; axis < indices.rank(); ++axis) {
    if (axis != numbers.index_vector_dim()) dims.push_back(indices.dim(axis));
  }
  int next = 0;
  for (int64_t axis = 0; axis < std::ssize(*slice); ++axis) {
    if (std::ranges::contains(numbers.collapsed_slice_dims(), axis)) continue;
    if (next == numbers.offset_dims_size()) return {};
    const int64_t place = numbers.offset_dims(next++);
    if (place < 0 || place > std::ssize(dims) || (*slice)[axis] < 0) return {};
    dims.insert(dims.begin() + place, (*slice)[axis]);
  }
  return dims;
}

Shapes GatherShape(Op& op) { return ShapeByTrial(op, 2, MakeGather, PartlyKnownGather(op)); }
Results LowerGather(Lowering& op) { return MakeGather(op, op.inputs(0, 2)); }
Shapes ConvolutionShape(Op& op) {
  return ShapeByTrial(op, 2, MakeConvolution, WithoutSizes(op.shape(0)));
}
Results LowerConvolution(Lowering& op) { return MakeConvolution(op, op.inputs(0, 2)); }
Shapes DynamicUpdateShape(Op& op) { return IndexedShape(op, 2); }

constexpr OpSpec kOps[] = {
    Mirror("XlaBroadcastHelper", BroadcastHelperShapes, LowerBroadcastHelper, {2}),
    Mirror("XlaDynamicSlice", DynamicSliceShape, LowerDynamicSlice, {2}),
    Mirror("XlaDynamicUpdateSlice", DynamicUpdateShape, LowerDynamicUpdate),
    Mirror("XlaPad", PadShape, LowerPad, {2, 3, 4}),
    Mirror("XlaGather", GatherShape, LowerGather, {2}, kPreferred),
    Mirror("XlaScatter", SameAsInput<0>, LowerScatter),
    Mirror("XlaOptimizationBarrier", ForwardedInputs, LowerBarrier),
    Mirror("XlaDot", DotShape, LowerDot),
    Mirror("XlaDotV2", DotShape, LowerDot),
    Mirror("XlaConv", ConvolutionShape, LowerConvolution, {2, 3, 4, 5, 6}),
    Mirror("XlaConvV2", ConvolutionShape, LowerConvolution, {2, 3, 4, 5, 6}),
    Mirror("XlaReduce", ReduceShapes, LowerReduce),
    Mirror("XlaVariadicReduce", ReduceShapes, LowerReduce),
    Mirror("XlaVariadicReduceV2", ReduceShapes, LowerReduce),
    Mirror("XlaReduceWindow", ReduceWindowShape, LowerReduceWindow, {2, 3, 4, 5, 6}),
    Mirror("XlaSelectAndScatter", SameAsInput<0>, LowerSelectAndScatter, {1, 2, 3}),
    Mirror("XlaSort", SortShapes, LowerSort),
    Mirror("XlaKeyValueSort", SortShapes, LowerSort),
    Mirror("XlaVariadicSort", SortShapes, LowerVariadicSort, {-1}),
    Mirror("XlaReducePrecision", SameAsInput<0>, LowerReducePrecision),
};

}  // namespace

OpFamily InstructionOps() { return kOps; }

}  // namespace trestle::ops
