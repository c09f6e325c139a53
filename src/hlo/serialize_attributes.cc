#include "hlo/serialize_attributes.h"

#include <initializer_list>
#include <utility>

#include "trestle/hlo.pb.h"

namespace trestle::hlo {
namespace {

using enum Opcode;
using Field = proto::HloInstructionProto;

// A message of numbers, as pairs of field and value.
void AddRecord(Message& parent, int field, std::initializer_list<std::pair<int, int64_t>> numbers) {
  Message record(parent, field);
  for (const auto& [number_field, value] : numbers) record.add_int64(number_field, value);
}

void AddWindow(Message& out, absl::Span<const WindowAxis> axes) {
  using Axis = proto::WindowDimension;
  if (axes.empty()) return AddBytes(out, Field::kWindowFieldNumber, "");
  Message window(out, Field::kWindowFieldNumber);
  for (const WindowAxis& axis : axes) {
    AddRecord(window, proto::Window::kDimensionsFieldNumber,
              {{Axis::kSizeFieldNumber, axis.size},
               {Axis::kStrideFieldNumber, axis.stride},
               {Axis::kPaddingLowFieldNumber, axis.pad_low},
               {Axis::kPaddingHighFieldNumber, axis.pad_high},
               {Axis::kWindowDilationFieldNumber, axis.window_dilation},
               {Axis::kBaseDilationFieldNumber, axis.base_dilation},
               {Axis::kWindowReversalFieldNumber, axis.reversed ? 1 : 0}});
  }
}

void AddSlice(Message& out, const SliceAttributes& slice) {
  using Axis = Field::SliceDimensions;
  for (size_t a = 0; a < slice.starts.size(); ++a) {
    AddRecord(out, Field::kSliceDimensionsFieldNumber,
              {{Axis::kStartFieldNumber, slice.starts[a]},
               {Axis::kLimitFieldNumber, slice.limits[a]},
               {Axis::kStrideFieldNumber, slice.strides[a]}});
  }
}

void AddPadding(Message& out, const PadAttributes& pad) {
  using Axis = proto::PaddingConfig::PaddingConfigDimension;
  Message config(out, Field::kPaddingConfigFieldNumber);
  for (size_t a = 0; a < pad.low.size(); ++a) {
    AddRecord(config, proto::PaddingConfig::kDimensionsFieldNumber,
              {{Axis::kEdgePaddingLowFieldNumber, pad.low[a]},
               {Axis::kEdgePaddingHighFieldNumber, pad.high[a]},
               {Axis::kInteriorPaddingFieldNumber, pad.interior[a]}});
  }
}

// Gathers and scatters number these fields alike.
void AddIndexing(Message& out, int field, const IndexingAttributes& indexing) {
  using Numbers = proto::GatherDimensionNumbers;
  AddInts(out, Field::kGatherSliceSizesFieldNumber, indexing.slice_sizes);
  if (indexing.sorted) out.add_bool(Field::kIndicesAreSortedFieldNumber, true);
  if (indexing.unique) out.add_bool(Field::kUniqueIndicesFieldNumber, true);
  Message numbers(out, field);
  AddInts(numbers, Numbers::kOffsetDimsFieldNumber, indexing.window_axes);
  AddInts(numbers, Numbers::kCollapsedSliceDimsFieldNumber, indexing.collapsed_axes);
  AddInts(numbers, Numbers::kStartIndexMapFieldNumber, indexing.indexed_axes);
  numbers.add_int64(Numbers::kIndexVectorDimFieldNumber, indexing.index_axis);
}

void AddPrecision(Message& out, int64_t precision) {
  if (precision == 0) return;
  Message config(out, Field::kPrecisionConfigFieldNumber);
  AddInts(config, proto::PrecisionConfig::kOperandPrecisionFieldNumber, {precision, precision});
}

void AddDot(Message& out, const DotAttributes& dot) {
  using Numbers = proto::DotDimensionNumbers;
  if (dot.lhs_contracting.empty() && dot.lhs_batch.empty()) {
    return AddBytes(out, Field::kDotDimensionNumbersFieldNumber, "");
  }
  Message numbers(out, Field::kDotDimensionNumbersFieldNumber);
  AddInts(numbers, Numbers::kLhsContractingDimensionsFieldNumber, dot.lhs_contracting);
  AddInts(numbers, Numbers::kRhsContractingDimensionsFieldNumber, dot.rhs_contracting);
  AddInts(numbers, Numbers::kLhsBatchDimensionsFieldNumber, dot.lhs_batch);
  AddInts(numbers, Numbers::kRhsBatchDimensionsFieldNumber, dot.rhs_batch);
}

void AddConvolution(Message& out, const ConvAttributes& conv) {
  using Numbers = proto::ConvolutionDimensionNumbers;
  AddWindow(out, conv.window);
  out.add_int64(Field::kFeatureGroupCountFieldNumber, conv.feature_groups);
  out.add_int64(Field::kBatchGroupCountFieldNumber, conv.batch_groups);
  Message numbers(out, Field::kConvolutionDimensionNumbersFieldNumber);
  const auto add = [&](Ints axes, int first, int second, int spatial) {
    numbers.add_int64(first, axes[0]);
    numbers.add_int64(second, axes[1]);
    AddInts(numbers, spatial, axes.subspan(2));
  };
  add(conv.input_axes, Numbers::kInputBatchDimensionFieldNumber,
      Numbers::kInputFeatureDimensionFieldNumber, Numbers::kInputSpatialDimensionsFieldNumber);
  add(conv.kernel_axes, Numbers::kKernelInputFeatureDimensionFieldNumber,
      Numbers::kKernelOutputFeatureDimensionFieldNumber,
      Numbers::kKernelSpatialDimensionsFieldNumber);
  add(conv.output_axes, Numbers::kOutputBatchDimensionFieldNumber,
      Numbers::kOutputFeatureDimensionFieldNumber, Numbers::kOutputSpatialDimensionsFieldNumber);
}

void AddTriangular(Message& out, const TriangularOptions& options) {
  using Options = proto::TriangularSolveOptions;
  AddRecord(out, Field::kTriangularSolveOptionsFieldNumber,
            {{Options::kLeftSideFieldNumber, options.left_side ? 1 : 0},
             {Options::kLowerFieldNumber, options.lower ? 1 : 0},
             {Options::kUnitDiagonalFieldNumber, options.unit_diagonal ? 1 : 0},
             {Options::kTransposeAFieldNumber, static_cast<int64_t>(options.transpose)}});
}

void AddCommunication(Message& out, const Instruction& it) {
  if (it.number != 0) out.add_int64(Field::kChannelIdFieldNumber, it.number);
  if (it.is_transfer()) {
    using Entry = proto::FrontendAttributes::Entry;
    out.add_bool(Field::kIsHostTransferFieldNumber, true);
    Message attributes(out, Field::kFrontendAttributesFieldNumber);
    for (const auto& [key, value] :
         {std::pair(kHandlerKey, kHandler),
          std::pair(kRendezvousKey, it.as<TransferAttributes>().rendezvous)}) {
      Message entry(attributes, proto::FrontendAttributes::kMapFieldNumber);
      AddBytes(entry, Entry::kKeyFieldNumber, key);
      AddBytes(entry, Entry::kValueFieldNumber, value);
    }
    return;
  }
  for (const Ints group : it.as<CollectiveAttributes>().groups) {
    if (it.opcode == kCollectivePermute) {
      AddRecord(out, Field::kSourceTargetPairsFieldNumber,
                {{proto::SourceTarget::kSourceFieldNumber, group[0]},
                 {proto::SourceTarget::kTargetFieldNumber, group[1]}});
    } else {
      Message members(out, Field::kReplicaGroupsFieldNumber);
      AddInts(members, proto::ReplicaGroup::kReplicaIdsFieldNumber, group);
    }
  }
}

void AddCustomCall(Message& out, const CustomCallAttributes& call) {
  AddBytes(out, Field::kCustomCallTargetFieldNumber, call.target);
  AddBytes(out, Field::kBackendConfigFieldNumber, call.config);
  out.add_bool(Field::kCustomCallHasSideEffectFieldNumber, call.has_side_effect);
  out.add_enum(Field::kCustomCallApiVersionFieldNumber, Field::API_VERSION_ORIGINAL);
}

}  // namespace

void AddAttributes(Message& out, const Instruction& it) {
  AddInts(out, Field::kDimensionsFieldNumber, it.attributes->dimensions);
  if (it.may_have_channel()) return AddCommunication(out, it);
  if (IsComparison(it.opcode)) {
    AddBytes(out, Field::kComparisonDirectionFieldNumber, DirectionOf(it.opcode));
    if (static_cast<Order>(it.number) == Order::kTotal)
      AddBytes(out, Field::kComparisonTypeFieldNumber, "TOTALORDER");
    return;
  }
  switch (it.opcode) {
    case kParameter:
      return out.add_int64(Field::kParameterNumberFieldNumber, it.number);
    case kGetTupleElement:
      return out.add_int64(Field::kTupleIndexFieldNumber, it.number);
    case kReducePrecision:
      out.add_int32(Field::kExponentBitsFieldNumber, it.as<PrecisionAttributes>().exponent_bits);
      return out.add_int32(Field::kMantissaBitsFieldNumber,
                           it.as<PrecisionAttributes>().mantissa_bits);
    case kSlice:
      return AddSlice(out, it.as<SliceAttributes>());
    case kDynamicSlice:
      return AddInts(out, Field::kDynamicSliceSizesFieldNumber, it.type->shape.dims());
    case kPad:
      return AddPadding(out, it.as<PadAttributes>());
    case kGather:
      return AddIndexing(out, Field::kGatherDimensionNumbersFieldNumber,
                         it.as<IndexingAttributes>());
    case kScatter:
      return AddIndexing(out, Field::kScatterDimensionNumbersFieldNumber,
                         it.as<IndexingAttributes>());
    case kReduceWindow:
    case kSelectAndScatter:
      return AddWindow(out, it.as<WindowAttributes>().window);
    case kSort:
      return out.add_bool(Field::kIsStableFieldNumber, it.number != 0);
    case kDot:
      AddPrecision(out, it.number);
      return AddDot(out, it.as<DotAttributes>());
    case kConvolution:
      AddPrecision(out, it.number);
      return AddConvolution(out, it.as<ConvAttributes>());
    case kCholesky:
      return AddRecord(out, Field::kCholeskyOptionsFieldNumber,
                       {{proto::CholeskyOptions::kLowerFieldNumber, it.number}});
    case kTriangularSolve:
      return AddTriangular(out, it.as<TriangularAttributes>().options);
    case kFft:
      out.add_enum(Field::kFftTypeFieldNumber, it.number);
      return AddInts(out, Field::kFftLengthFieldNumber, it.as<FftAttributes>().lengths);
    case kRngUniform:
      return out.add_enum(Field::kDistributionFieldNumber, Field::RNG_UNIFORM);
    case kRngNormal:
      return out.add_enum(Field::kDistributionFieldNumber, Field::RNG_NORMAL);
    case kRngBits:
      return out.add_enum(Field::kRngAlgorithmFieldNumber, it.number);
    case kCustomCall:
      return AddCustomCall(out, it.as<CustomCallAttributes>());
    default:
      return;
  }
}

}  // namespace trestle::hlo
