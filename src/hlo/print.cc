// Writes HLO text. Instructions have the names that they have in the HloModuleProto.
#include <cmath>
#include <string>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "hlo/ir.h"
#include "hlo/sharding.h"
#include "trestle/base/error.h"

namespace trestle::hlo {
namespace {

using enum Opcode;

// spell(0), spell(1), ... with `separator` between them.
std::string List(size_t count, std::string_view separator,
                 absl::FunctionRef<std::string(size_t)> spell) {
  std::string text;
  for (size_t i = 0; i < count; ++i) text.append(i == 0 ? "" : separator).append(spell(i));
  return text;
}

std::string Braced(Ints values) { return Format("{{{}}}", absl::StrJoin(values, ",")); }
std::string Quoted(std::string_view text) {
  return Format("\"{}\"", absl::CEscape({text.data(), text.size()}));
}

std::string ElementText(const Tensor& tensor, int64_t index) {
  const DType type = tensor.type();
  const auto real = [&](double value) {
    return RealType(type) == DType::kF64 ? Format("{}", value)
                                         : Format("{}", static_cast<float>(value));
  };
  if (type == DType::kBool) return tensor.Int(index) != 0 ? "true" : "false";
  if (IsUnsigned(type)) return Format("{}", static_cast<uint64_t>(tensor.Int(index)));
  if (IsSigned(type)) return Format("{}", tensor.Int(index));
  if (IsFloat(type)) return real(tensor.Float(index));
  return Format("({}, {})", real(tensor.Complex(index).real()), real(tensor.Complex(index).imag()));
}

std::string LiteralText(const Tensor& tensor, int axis, int64_t& next) {
  if (axis == tensor.rank()) return ElementText(tensor, next++);
  return Format("{{{}}}", List(tensor.dims()[axis], ", ",
                               [&](size_t) { return LiteralText(tensor, axis + 1, next); }));
}

std::string WindowText(absl::Span<const WindowAxis> window) {
  if (window.empty()) return "";
  const auto each = [&](auto field) {
    return List(window.size(), "x", [&](size_t a) { return Format("{:d}", window[a].*field); });
  };
  const std::string pad = List(window.size(), "x", [&](size_t a) {
    return Format("{}_{}", window[a].pad_low, window[a].pad_high);
  });
  return Format(", window={{size={} stride={} pad={} lhs_dilate={} rhs_dilate={} rhs_reversal={}}}",
                each(&WindowAxis::size), each(&WindowAxis::stride), pad,
                each(&WindowAxis::base_dilation), each(&WindowAxis::window_dilation),
                each(&WindowAxis::reversed));
}

std::string AxisLabels(Ints axes, std::string_view first_two) {
  std::string labels(axes.size(), ' ');
  for (size_t i = 0; i < axes.size(); ++i)
    labels[axes[i]] = i < 2 ? first_two[i] : static_cast<char>('0' + i - 2);
  return labels;
}

std::string PrecisionText(int32_t precision) {
  if (static_cast<Precision>(precision) == Precision::kDefault) return "";
  return Format(", operand_precision={{{0},{0}}}",
                static_cast<Precision>(precision) == Precision::kHigh ? "high" : "highest");
}

std::string CommunicationText(const Instruction& it) {
  const std::string channel = it.number == 0 ? "" : Format(", channel_id={}", it.number);
  if (it.is_transfer()) {
    return Format("{}, is_host_transfer=true, frontend_attributes={{{}={},{}={}}}", channel,
                  kHandlerKey, Quoted(kHandler), kRendezvousKey,
                  Quoted(it.as<TransferAttributes>().rendezvous));
  }
  const auto groups = it.as<CollectiveAttributes>().groups;
  return Format("{}, {}={{{}}}", channel,
                it.opcode == kCollectivePermute ? "source_target_pairs" : "replica_groups",
                List(groups.size(), ",", [&](size_t i) { return Braced(groups[i]); }));
}

std::string IndexingText(const Instruction& it) {
  const auto& indexing = it.as<IndexingAttributes>();
  const std::string windows = Braced(indexing.window_axes);
  const std::string collapsed = Braced(indexing.collapsed_axes);
  const std::string indexed = Braced(indexing.indexed_axes);
  const std::string axes =
      it.opcode == kGather
          ? Format(", offset_dims={}, collapsed_slice_dims={}, start_index_map={}, slice_sizes={}",
                   windows, collapsed, indexed, Braced(indexing.slice_sizes))
          : Format(
                ", update_window_dims={}, inserted_window_dims={}, scatter_dims_to_operand_dims={}",
                windows, collapsed, indexed);
  return Format("{}, index_vector_dim={}{}{}", axes, indexing.index_axis,
                indexing.sorted ? ", indices_are_sorted=true" : "",
                indexing.unique ? ", unique_indices=true" : "");
}

// The attributes that are particular to the opcode, apart from its computations.
std::string AttributeText(const Instruction& it) {
  const Ints dimensions = it.attributes->dimensions;
  if (it.opcode == kIota) return Format(", iota_dimension={}", dimensions[0]);
  std::string axes = !dimensions.empty() || it.opcode == kBroadcast || it.opcode == kReduce
                         ? ", dimensions=" + Braced(dimensions)
                         : "";
  if (it.may_have_channel()) return axes + CommunicationText(it);
  if (IsComparison(it.opcode)) {
    return Format(", direction={}{}", DirectionOf(it.opcode),
                  static_cast<Order>(it.number) == Order::kTotal ? ", type=TOTALORDER" : "");
  }
  switch (it.opcode) {
    case kGetTupleElement:
      return Format(", index={}", it.number);
    case kReducePrecision: {
      const auto& bits = it.as<PrecisionAttributes>();
      return Format(", exponent_bits={}, mantissa_bits={}", bits.exponent_bits, bits.mantissa_bits);
    }
    case kSlice: {
      const auto& slice = it.as<SliceAttributes>();
      return Format(", slice={{{}}}", List(slice.starts.size(), ", ", [&](size_t a) {
                      return Format("[{}:{}:{}]", slice.starts[a], slice.limits[a],
                                    slice.strides[a]);
                    }));
    }
    case kDynamicSlice:
      return ", dynamic_slice_sizes=" + Braced(it.type->shape.dims());
    case kPad: {
      const auto& pad = it.as<PadAttributes>();
      return ", padding=" + List(pad.low.size(), "x", [&](size_t a) {
               return Format("{}_{}_{}", pad.low[a], pad.high[a], pad.interior[a]);
             });
    }
    case kGather:
    case kScatter:
      return IndexingText(it);
    case kReduceWindow:
    case kSelectAndScatter:
      return WindowText(it.as<WindowAttributes>().window);
    case kSort:
      return Format("{}, is_stable={}", axes, it.number != 0);
    case kDot: {
      const auto& dot = it.as<DotAttributes>();
      return Format(
          ", lhs_batch_dims={}, lhs_contracting_dims={}, rhs_batch_dims={}, "
          "rhs_contracting_dims={}{}",
          Braced(dot.lhs_batch), Braced(dot.lhs_contracting), Braced(dot.rhs_batch),
          Braced(dot.rhs_contracting), PrecisionText(it.number));
    }
    case kConvolution: {
      const auto& conv = it.as<ConvAttributes>();
      return Format("{}, dim_labels={}_{}->{}, feature_group_count={}, batch_group_count={}{}",
                    WindowText(conv.window), AxisLabels(conv.input_axes, "bf"),
                    AxisLabels(conv.kernel_axes, "io"), AxisLabels(conv.output_axes, "bf"),
                    conv.feature_groups, conv.batch_groups, PrecisionText(it.number));
    }
    case kCholesky:
      return Format(", lower={}", it.number != 0);
    case kTriangularSolve: {
      static constexpr std::string_view kTransposes[] = {"", "NO_TRANSPOSE", "TRANSPOSE",
                                                         "ADJOINT"};
      const TriangularOptions& options = it.as<TriangularAttributes>().options;
      return Format(", left_side={}, lower={}, unit_diagonal={}, transpose_a={}", options.left_side,
                    options.lower, options.unit_diagonal,
                    kTransposes[static_cast<int>(options.transpose)]);
    }
    case kFft: {
      static constexpr std::string_view kKinds[] = {"FFT", "IFFT", "RFFT", "IRFFT"};
      return Format(", fft_type={}, fft_length={}", kKinds[it.number],
                    Braced(it.as<FftAttributes>().lengths));
    }
    case kRngUniform:
      return ", distribution=rng_uniform";
    case kRngNormal:
      return ", distribution=rng_normal";
    case kRngBits: {
      static constexpr std::string_view kAlgorithms[] = {"default", "three_fry", "philox"};
      return Format(", algorithm=rng_{}", kAlgorithms[it.number]);
    }
    case kCustomCall: {
      const auto& call = it.as<CustomCallAttributes>();
      return Format(", custom_call_target={}{}{}", Quoted(call.target),
                    call.has_side_effect ? ", custom_call_has_side_effect=true" : "",
                    call.config.empty() ? "" : ", backend_config=" + Quoted(call.config));
    }
    default:
      return axes;
  }
}

class Printer {
 public:
  explicit Printer(const ModuleData& module)
      : module_(module), ids_(module.instructions.size()), names_(module.computations.size()) {}

  std::string Print() {
    std::string text = "HloModule " + module_.name;
    if (!module_.aliases.empty()) {
      text +=
          Format(", input_output_alias={{ {} }}", List(module_.aliases.size(), ", ", [&](size_t i) {
                   const Alias& alias = module_.aliases[i];
                   return Format("{}: ({}, {}, may-alias)", Braced(alias.result_index),
                                 alias.parameter, Braced(alias.parameter_index));
                 }));
    }
    text += '\n';
    size_t position = 0;
    uint32_t count = 0;
    for (const ComputationId id : module_.written) {
      const Computation& computation = module_.computation(id);
      names_[static_cast<size_t>(id)] = ComputationName(module_, ++position);
      text += Format("\n{}{} {{\n", id == kEntry ? "ENTRY " : "", names_[static_cast<size_t>(id)]);
      for (const InstructionId member : computation.order) {
        ids_[static_cast<size_t>(member)] = ++count;
        const Instruction& it = module_.instructions[member];
        text += Format("  {}{} = {} {}({}){}{}{}\n", member == computation.root ? "ROOT " : "",
                       Name(member), *it.type, it.info().name, Operands(it), AttributeText(it),
                       Callees(it), Annotations(member));
      }
      text += "}\n";
    }
    return text;
  }

 private:
  std::string Name(InstructionId id) const { return Format("v{}", ids_[static_cast<size_t>(id)]); }

  std::string Operands(const Instruction& it) const {
    if (it.opcode == kParameter) return Format("{}", it.number);
    int64_t next = 0;
    if (it.opcode == kConstant) return LiteralText(*it.as<LiteralAttributes>().literal, 0, next);
    return List(it.operand_count, ", ", [&](size_t i) { return Name(it.operands()[i]); });
  }

  std::string Callees(const Instruction& it) const {
    const auto called = it.attributes->called;
    if (called.empty()) return "";
    const auto name = [&](size_t i) { return names_[static_cast<size_t>(called[i])]; };
    switch (it.opcode) {
      case kWhile:
        return Format(", condition={}, body={}", name(1), name(0));
      case kSelectAndScatter:
        return Format(", select={}, scatter={}", name(0), name(1));
      case kConditional:
        if (module_.type(it.operands()[0]).element == DType::kBool) {
          return Format(", true_computation={}, false_computation={}", name(0), name(1));
        }
        return Format(", branch_computations={{{}}}", List(called.size(), ", ", name));
      case kCustomCall:
        return Format(", called_computations={{{}}}", List(called.size(), ", ", name));
      default:
        return ", to_apply=" + name(0);
    }
  }

  std::string Annotations(InstructionId id) const {
    std::string text;
    if (const auto found = module_.replication.find(id); found != module_.replication.end()) {
      const std::vector<bool>& leaves = found->second;
      text +=
          Format(", parameter_replication={{{}}}",
                 List(leaves.size(), ",", [&](size_t i) { return leaves[i] ? "true" : "false"; }));
    }
    if (const auto found = module_.shardings.find(id); found != module_.shardings.end()) {
      text += ", sharding=" + ShardingText(found->second);
    }
    if (const Builder::Origin& origin = module_.origins[module_.instructions[id].origin];
        !origin.node.empty()) {
      text += Format(", metadata={{op_type={} op_name={}}}", Quoted(origin.op),
                     Quoted(Format("{}{}", origin.scope, origin.node)));
    }
    return text;
  }

  const ModuleData& module_;
  std::vector<uint32_t> ids_;
  std::vector<std::string> names_;  // Of computations.
};

}  // namespace

std::string Module::ToText() const { return Printer(*data_).Print(); }

}  // namespace trestle::hlo
