#include "hlo/derive.h"

#include <algorithm>
#include <bitset>
#include <string>
#include <vector>

#include "trestle/base/error.h"
#include "trestle/base/limits.h"

namespace trestle::hlo {
namespace {

using enum Opcode;

class Deriver {
 public:
  Deriver(const Instruction& instruction, const ModuleData& module, TypeTable& types)
      : it_(instruction), module_(module), types_(types) {}

  const Type& Derive() {
    if (count() > 0 && IsArray(type(0)) && !it_.info().types.contains(type(0).element)) {
      Refuse("it does not take this element type", Cause::kType);
    }
    if (it_.info().nature == Nature::kElementwise) return Elementwise();
    switch (it_.opcode) {
      case kIota:
        Axis(declared());
        return declared();
      case kBitcast:
        return Bitcast();
      case kReshape:
        Check(array(0).size == declared().size, "the number of elements changes");
        return declared();
      case kTranspose:
        return Transpose();
      case kReverse:
        CheckAxes(dimensions(), rank(0));
        return type(0);
      case kBroadcast:
        CheckAxes(dimensions(), declared().shape.rank());
        Check(Pick(declared().shape.dims(), dimensions()) == dims(0), "sizes differ");
        return declared();
      case kConcat:
        return Concat();
      case kSlice:
        return Slice();
      case kDynamicSlice:
        CheckBox(declared(), 1);
        return declared();
      case kDynamicUpdateSlice:
        CheckBox(array(1), 2);
        return type(0);
      case kPad:
        return Pad();
      case kGather:
        return Gather();
      case kScatter:
        return Scatter();
      case kReduce:
        return Reduce();
      case kReduceWindow:
        CheckFold(1, 1, 0);
        return Windowed();
      case kSelectAndScatter:
        return SelectAndScatter();
      case kSort:
        return Sort();
      case kDot:
        return Dot();
      case kConvolution:
        return Convolution();
      case kCholesky:
        CheckSquare();
        return type(0);
      case kTriangularSolve:
        return TriangularSolve();
      case kFft:
        return Fft();
      case kTuple:
        return types_.Tuple(OperandTypes());
      case kGetTupleElement:
        Check(it_.number >= 0 && it_.number < std::ssize(type(0).parts), "no such element");
        return *type(0).parts[it_.number];
      case kOptimizationBarrier:
        return type(0);
      case kWhile:
        Check(IsScalar(ResultOf(1, {&type(0)}), DType::kBool), "the condition is no bool scalar");
        Check(&ResultOf(0, {&type(0)}) == &type(0), "the body changes the type of the state");
        return type(0);
      case kConditional:
        return Conditional();
      case kSetDimensionSize:
        Check(IsScalar(type(1), DType::kI32), "the size is no int32 scalar");
        Axis(array(0));
        Check(declared().shape == type(0).shape, "the bounds change");
        return declared();
      case kGetDimensionSize:
        Axis(array(0));
        return types_.Array(DType::kI32, {});
      case kRngUniform:
      case kRngNormal:
        Check(IsScalar(type(0), declared().element) && &type(0) == &type(1),
              "the operands are not scalars of one type");
        return declared();
      case kReplicaId:
        return types_.Array(DType::kU32, {});
      case kAllReduce:
        CheckCombiner(0, 1);
        return array(0);
      case kReduceScatter:
        CheckCombiner(0, 1);
        return Sharded();
      case kAllToAll:
        Sharded();
        return type(0);
      case kCollectivePermute:
        return array(0);
      case kAfterAll:
        CheckTokens(0);
        return types_.Token();
      case kSend:
        CheckTokens(1);
        return InFlight(type(0));
      case kReceive:
        CheckTokens(0);
        return InFlight(*declared().parts.at(0));
      case kSendDone:
        return types_.Token();
      case kReceiveDone:
        return types_.Tuple({type(0).parts.at(0), &types_.Token()});
      default:
        return declared();
    }
  }

 private:
  int count() const { return it_.operand_count; }
  const Type& declared() const { return *it_.type; }
  Ints dimensions() const { return it_.attributes->dimensions; }
  const Type& type(int operand) const { return module_.type(it_.operands()[operand]); }
  const Type& array(int operand) const {
    Check(IsArray(type(operand)), "an operand is not an array");
    return type(operand);
  }
  const Dims& dims(int operand) const { return array(operand).shape.dims(); }
  int rank(int operand) const { return array(operand).shape.rank(); }
  std::vector<const Type*> OperandTypes() const {
    std::vector<const Type*> types(count());
    for (int i = 0; i < count(); ++i) types[i] = &type(i);
    return types;
  }

  [[noreturn]] void Refuse(std::string_view problem, Cause cause = Cause::kInvalid) const {
    std::string operands;
    for (int i = 0; i < std::min(count(), 8); ++i)
      operands += (i == 0 ? "" : ", ") + ToString(type(i));
    Fail(cause, "cannot make the HLO {}({}){}{}: {}", it_.info().name, operands,
         dimensions().empty() ? "" : Format(" with axes {}", dimensions()),
         it_.type == nullptr ? "" : " -> " + ToString(declared()), problem);
  }
  void Check(bool holds, const char* problem) const {
    if (!holds) Refuse(problem);
  }
  void CheckAxes(Ints axes, int64_t rank) const {
    std::bitset<kMaxRank> seen;
    for (const int64_t axis : axes) {
      Check(axis >= 0 && axis < std::min<int64_t>(rank, kMaxRank) && !seen[axis],
            "an axis is out of range or repeated");
      seen.set(axis);
    }
  }
  int64_t Axis(const Type& of) const {
    CheckAxes(dimensions(), of.shape.rank());
    return dimensions()[0];
  }
  void CheckTokens(int first) const {
    for (int i = first; i < count(); ++i) Check(type(i).kind == Type::Kind::kToken, "no token");
  }
  void CheckSameElements(int a, int b) const {
    Check(array(a).element == array(b).element, "element types differ");
  }
  // The extent of `size` elements that lie `spacing` apart, with edges added.
  int64_t Spread(int64_t size, int64_t spacing, int64_t low = 0, int64_t high = 0) const {
    int64_t extent = size == 0 ? 0 : AddSizes(MultiplySizes(size - 1, spacing), 1);
    Check(!__builtin_add_overflow(extent, low, &extent) &&
              !__builtin_add_overflow(extent, high, &extent),
          "a size overflows");
    return extent;
  }

  const Type& ResultOf(size_t callee, TypeSpan arguments) const {
    const Computation& computation = module_.computation(it_.attributes->called[callee]);
    Check(std::ranges::equal(computation.parameters, arguments, {},
                             [&](InstructionId id) { return &module_.type(id); }),
          "a computation has the wrong parameters");
    return module_.type(computation.root);
  }
  // The computation takes the elements of these operands in turn, each as a scalar.
  const Type& ScalarResultOf(size_t callee, Ints operands) const {
    const Computation& computation = module_.computation(it_.attributes->called[callee]);
    Check(std::ranges::equal(computation.parameters, operands,
                             [&](InstructionId id, int64_t operand) {
                               return IsScalar(module_.type(id),
                                               array(static_cast<int>(operand)).element);
                             }),
          "a computation has the wrong parameters");
    return module_.type(computation.root);
  }
  void CheckCombiner(size_t callee, int inputs) const {
    const Type& result = ScalarResultOf(callee, Joined(Sequence(0, inputs), Sequence(0, inputs)));
    const char* const problem = "the combiner has the wrong result";
    Check(inputs == 1 || std::ssize(result.parts) == inputs, problem);
    for (int i = 0; i < inputs; ++i) {
      Check(IsScalar(inputs == 1 ? result : *result.parts[i], type(i).element), problem);
    }
  }
  void CheckFold(int inputs, int first_initial, size_t callee) const {
    for (int i = 0; i < inputs; ++i) {
      Check(dims(i) == dims(0), "sizes differ");
      Check(IsScalar(type(first_initial + i), type(i).element),
            "an initial value has the wrong type");
    }
    CheckCombiner(callee, inputs);
  }

  const Type& Elementwise() {
    const int first = it_.opcode == kSelect ? 1 : 0;
    const Type& operand = array(first);
    for (int i = first + 1; i < count(); ++i) Check(&type(i) == &operand, "operand types differ");
    if (IsComparison(it_.opcode)) return types_.WithElement(operand, DType::kBool);
    switch (it_.opcode) {
      case kSelect:
        Check(type(0).element == DType::kBool && dims(0) == dims(1), "the condition does not fit");
        return operand;
      case kIsFinite:
        return types_.WithElement(operand, DType::kBool);
      case kAbs:
      case kReal:
      case kImag:
        return types_.WithElement(operand, RealType(operand.element));
      case kComplex:
        return types_.WithElement(operand, ComplexType(operand.element));
      case kConvert:
        return types_.WithElement(operand, declared().element);
      default:
        return operand;
    }
  }

  const Type& Bitcast() {
    const DType from = array(0).element;
    const DType to = declared().element;
    Check(kReals.contains(from) && kReals.contains(to), "only integers and floats can be bitcast");
    Dims sizes = dims(0);
    if (BitWidth(from) > BitWidth(to)) sizes.push_back(BitWidth(from) / BitWidth(to));
    if (BitWidth(from) < BitWidth(to)) {
      Check(!sizes.empty() && sizes.back() == BitWidth(to) / BitWidth(from),
            "the last axis does not fill one element");
      sizes.pop_back();
    }
    return types_.Array(to, sizes);
  }

  const Type& Transpose() {
    Check(std::ssize(dimensions()) == rank(0), "there is not one axis for each of the operand");
    CheckAxes(dimensions(), rank(0));
    return types_.Array(type(0).element, Pick(dims(0), dimensions()));
  }

  const Type& Concat() {
    const int64_t axis = Axis(array(0));
    Dims sizes = dims(0);
    for (int i = 1; i < count(); ++i) {
      CheckSameElements(0, i);
      Check(rank(i) == rank(0), "ranks differ");
      for (int a = 0; a < rank(0); ++a) Check(a == axis || dims(i)[a] == sizes[a], "sizes differ");
      sizes[axis] = AddSizes(sizes[axis], dims(i)[axis]);
    }
    return types_.Array(type(0).element, sizes);
  }

  bool OnePerAxis(Ints a, Ints b, Ints c) const {
    return std::ssize(a) == rank(0) && a.size() == b.size() && a.size() == c.size();
  }

  const Type& Slice() {
    const auto& slice = it_.as<SliceAttributes>();
    Check(OnePerAxis(slice.starts, slice.limits, slice.strides),
          "there is not one range for each axis");
    Dims sizes = dims(0);
    for (int a = 0; a < rank(0); ++a) {
      if (slice.starts[a] < 0 || slice.starts[a] > slice.limits[a] || slice.limits[a] > sizes[a] ||
          slice.strides[a] < 1) {
        Refuse(Format("{} to {} by {} is out of range", slice.starts, slice.limits, slice.strides));
      }
      sizes[a] = CeilDiv(slice.limits[a] - slice.starts[a], slice.strides[a]);
    }
    return types_.Array(array(0).element, sizes);
  }

  void CheckBox(const Type& box, int first_start) const {
    Check(box.element == array(0).element, "element types differ");
    Check(box.shape.rank() == rank(0) && count() - first_start == rank(0),
          "there is not one start and size for each axis");
    for (int a = 0; a < rank(0); ++a) {
      const DType index = type(first_start).element;
      Check(IsInteger(index) && IsScalar(type(first_start + a), index),
            "the starts are not integer scalars of one type");
      Check(box.shape.dims()[a] <= dims(0)[a], "the slice is larger than the operand");
    }
  }

  const Type& Pad() {
    const auto& pad = it_.as<PadAttributes>();
    Check(OnePerAxis(pad.low, pad.high, pad.interior), "there is not one padding for each axis");
    Check(IsScalar(type(1), type(0).element), "the fill is no scalar of the operand's type");
    Dims sizes = dims(0);
    for (int a = 0; a < rank(0); ++a) {
      Check(pad.interior[a] >= 0, "interior padding is negative");
      sizes[a] = Spread(sizes[a], AddSizes(pad.interior[a], 1), pad.low[a], pad.high[a]);
      Check(sizes[a] >= 0, "more is cut than there is");
    }
    return types_.Array(type(0).element, sizes);
  }

  // The sizes of the slices that a gather or scatter of `window_sizes` visits.
  Dims Slices(Ints window_sizes) const {
    const auto& indexing = it_.as<IndexingAttributes>();
    Check(IsInteger(array(1).element), "the indices are not integers");
    Check(indexing.index_axis >= 0 && indexing.index_axis <= rank(1),
          "the index axis is out of range");
    const bool implicit = indexing.index_axis == rank(1);
    Check(std::ssize(indexing.indexed_axes) == (implicit ? 1 : dims(1)[indexing.index_axis]),
          "an index has the wrong length");
    CheckAxes(indexing.indexed_axes, rank(0));
    const Dims batch = implicit ? Sequence(0, rank(1)) : OtherAxes({indexing.index_axis}, rank(1));
    const Dims kept = OtherAxes(indexing.collapsed_axes, rank(0));
    const int64_t result_rank = std::ssize(batch) + std::ssize(kept);
    CheckAxes(indexing.window_axes, result_rank);
    Dims sizes;
    for (size_t window = 0, other = 0; std::ssize(sizes) < result_rank;) {
      if (window < kept.size() && indexing.window_axes[window] == std::ssize(sizes)) {
        const int64_t axis = kept[window];
        const int64_t size = window_sizes[window++];
        Check(size >= 0 && size <= dims(0)[axis], "a slice is larger than the operand");
        sizes.push_back(size);
      } else {
        sizes.push_back(dims(1)[batch[other++]]);
      }
    }
    return sizes;
  }
  const IndexingAttributes& CheckedIndexing() const {
    const auto& indexing = it_.as<IndexingAttributes>();
    CheckAxes(indexing.collapsed_axes, rank(0));
    Check(std::ranges::is_sorted(indexing.window_axes) &&
              std::ranges::is_sorted(indexing.collapsed_axes),
          "axes are not sorted");
    Check(std::ssize(indexing.window_axes) + std::ssize(indexing.collapsed_axes) == rank(0),
          "window axes and collapsed axes do not add up to the operand's");
    return indexing;
  }

  const Type& Gather() {
    const auto& gather = CheckedIndexing();
    Check(std::ssize(gather.slice_sizes) == rank(0), "there is not one size for each axis");
    for (const int64_t axis : gather.collapsed_axes) {
      const int64_t size = gather.slice_sizes[axis];
      Check(size >= 0 && size <= std::min<int64_t>(1, dims(0)[axis]),
            "a collapsed axis does not fit");
    }
    return types_.Array(type(0).element, Slices(Pick(gather.slice_sizes,
                                                     OtherAxes(gather.collapsed_axes, rank(0)))));
  }

  const Type& Scatter() {
    const auto& scatter = CheckedIndexing();
    CheckSameElements(0, 2);
    CheckAxes(scatter.window_axes, rank(2));
    Check(Slices(Pick(dims(2), scatter.window_axes)) == dims(2),
          "the updates do not fit the indices");
    CheckCombiner(0, 1);
    return type(0);
  }

  const Type& Reduce() {
    const int inputs = count() / 2;
    CheckFold(inputs, inputs, 0);
    CheckAxes(dimensions(), rank(0));
    const Dims sizes = Pick(dims(0), OtherAxes(dimensions(), rank(0)));
    if (inputs == 1) return types_.Array(type(0).element, sizes);
    std::vector<const Type*> parts(inputs);
    for (int i = 0; i < inputs; ++i) parts[i] = &types_.Array(type(i).element, sizes);
    return types_.Tuple(parts);
  }

  int64_t WindowCount(int64_t size, const WindowAxis& axis) const {
    Check(axis.size > 0 && axis.stride > 0 && axis.window_dilation > 0 && axis.base_dilation > 0,
          "a window's size, stride or dilation is not positive");
    const int64_t base = Spread(size, axis.base_dilation, axis.pad_low, axis.pad_high);
    const int64_t reach = Spread(axis.size, axis.window_dilation);
    return base < reach ? 0 : ((base - reach) / axis.stride) + 1;
  }

  const Type& Windowed() {
    const auto window = it_.as<WindowAttributes>().window;
    Check(std::ssize(window) == rank(0), "the window has the wrong rank");
    Dims sizes = dims(0);
    for (int a = 0; a < rank(0); ++a) sizes[a] = WindowCount(sizes[a], window[a]);
    return types_.Array(array(0).element, sizes);
  }

  const Type& SelectAndScatter() {
    CheckFold(1, 2, 1);
    Check(IsScalar(ScalarResultOf(0, {0, 0}), DType::kBool), "the selector gives no bool");
    CheckSameElements(0, 1);
    Check(Windowed().shape == array(1).shape, "there is not one source element for each window");
    return type(0);
  }

  const Type& Sort() {
    Axis(array(0));
    Dims compared;
    for (int i = 0; i < count(); ++i) {
      Check(dims(i) == dims(0), "sizes differ");
      compared.insert(compared.end(), 2, i);
    }
    Check(IsScalar(ScalarResultOf(0, compared), DType::kBool), "the comparator gives no bool");
    return count() == 1 ? type(0) : types_.Tuple(OperandTypes());
  }

  const Type& Dot() {
    const auto& dot = it_.as<DotAttributes>();
    const Dims lhs = Joined(dot.lhs_batch, dot.lhs_contracting);
    const Dims rhs = Joined(dot.rhs_batch, dot.rhs_contracting);
    CheckSameElements(0, 1);
    CheckAxes(lhs, rank(0));
    CheckAxes(rhs, rank(1));
    Check(dot.lhs_batch.size() == dot.rhs_batch.size() && Pick(dims(0), lhs) == Pick(dims(1), rhs),
          "batch or contracted sizes differ");
    const Dims sizes = Joined(Pick(dims(0), Joined(dot.lhs_batch, OtherAxes(lhs, rank(0)))),
                              Pick(dims(1), OtherAxes(rhs, rank(1))));
    return types_.Array(declared().element, sizes);
  }

  const Type& Convolution() {
    const auto& conv = it_.as<ConvAttributes>();
    Check(array(0).element == array(1).element, "element types differ");
    Check(OnePerAxis(conv.input_axes, conv.kernel_axes, conv.output_axes) && rank(1) == rank(0) &&
              std::ssize(conv.window) + 2 == rank(0),
          "ranks differ");
    for (const Ints axes : {conv.input_axes, conv.kernel_axes, conv.output_axes})
      CheckAxes(axes, rank(0));
    const Dims input = Pick(dims(0), conv.input_axes);
    const Dims kernel = Pick(dims(1), conv.kernel_axes);
    Check(std::min(conv.feature_groups, conv.batch_groups) == 1, "the group counts do not fit");
    Check(input[1] == MultiplySizes(kernel[0], conv.feature_groups), "input features differ");
    Check(input[0] % conv.batch_groups == 0 &&
              kernel[1] % (conv.feature_groups * conv.batch_groups) == 0,
          "the groups are uneven");
    Dims sizes = {input[0] / conv.batch_groups, kernel[1]};
    for (int a = 2; a < rank(0); ++a) sizes.push_back(WindowCount(input[a], conv.window[a - 2]));
    return types_.Array(declared().element, Pick(sizes, InversePermutation(conv.output_axes)));
  }

  void CheckSquare() const {
    Check(rank(0) >= 2 && array(0).shape.dim(-1) == type(0).shape.dim(-2),
          "a matrix is not square");
  }

  const Type& TriangularSolve() {
    CheckSquare();
    CheckSameElements(0, 1);
    const int side = it_.as<TriangularAttributes>().options.left_side ? -2 : -1;
    Check(rank(0) == rank(1) && std::equal(dims(0).begin(), dims(0).end() - 2, dims(1).begin()) &&
              type(1).shape.dim(side) == type(0).shape.dim(-1),
          "sizes differ");
    return array(1);
  }

  const Type& Fft() {
    const Ints lengths = it_.as<FftAttributes>().lengths;
    const auto kind = static_cast<FftKind>(it_.number);
    const DType element = array(0).element;
    Check(!lengths.empty() && std::ssize(lengths) <= std::min(3, rank(0)),
          "it takes one to three axes");
    Check(kind == FftKind::kRealForward ? element == DType::kF32 || element == DType::kF64
                                        : IsComplex(element),
          "it does not take this element type");
    const Dims whole = Joined(Ints(dims(0)).first(rank(0) - lengths.size()), lengths);
    Dims half = whole;
    if (half.back() != 0) half.back() = (half.back() / 2) + 1;
    Check(dims(0) == (kind == FftKind::kRealInverse ? half : whole), "the lengths do not fit");
    if (kind == FftKind::kRealForward) return types_.Array(ComplexType(element), half);
    return kind == FftKind::kRealInverse ? types_.Array(RealType(element), whole) : type(0);
  }

  const Type& Conditional() {
    Check(IsScalar(type(0), DType::kI32) || (IsScalar(type(0), DType::kBool) && count() == 3),
          "the selector does not fit");
    const Type& result = ResultOf(0, {&type(1)});
    for (int i = 2; i < count(); ++i) {
      Check(&ResultOf(i - 1, {&type(i)}) == &result, "the branches give different types");
    }
    return result;
  }

  const Type& Sharded() {
    const int64_t shards = it_.as<CollectiveAttributes>().shards;
    Dims sizes = dims(0);
    int64_t& size = sizes[Axis(array(0))];
    Check(shards > 0 && size % shards == 0, "the axis does not split evenly");
    size /= shards;
    return types_.Array(type(0).element, sizes);
  }

  const Type& InFlight(const Type& payload) {
    return types_.Tuple({&payload, &types_.Array(DType::kU32, {}), &types_.Token()});
  }

  const Instruction& it_;
  const ModuleData& module_;
  TypeTable& types_;
};

}  // namespace

const Type& DeriveType(const Instruction& instruction, const ModuleData& module, TypeTable& types) {
  return Deriver(instruction, module, types).Derive();
}

}  // namespace trestle::hlo
