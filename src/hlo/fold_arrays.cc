#include "hlo/fold_arrays.h"

#include <algorithm>
#include <bit>
#include <complex>

namespace trestle::hlo {
namespace {

using enum Opcode;

// Calls visit(index, flat index) in row-major order.
template <typename Visit>
void ForEachIndex(Ints dims, Visit visit) {
  Dims index(dims.size(), 0);
  for (int64_t flat = 0, size = Product(dims); flat < size; ++flat) {
    visit(Ints(index), flat);
    for (size_t a = dims.size(); a-- > 0;) {
      if (++index[a] < dims[a]) break;
      index[a] = 0;
    }
  }
}

// Where the elements of one array lie in another.
struct Strided {
  explicit Strided(Ints dims) : strides(dims.size(), 1) {
    for (size_t a = dims.size(); a-- > 1;) strides[a - 1] = strides[a] * dims[a];
  }
  int64_t At(Ints index) const {
    return std::inner_product(index.begin(), index.end(), strides.begin(), start);
  }
  // Axis a goes to axes[a] among `rank`; steps along the other axes go nowhere.
  void Spread(Ints axes, size_t rank) {
    Dims spread(rank, 0);
    for (size_t a = 0; a < axes.size(); ++a) spread[axes[a]] = strides[a];
    strides = spread;
  }

  int64_t start = 0;
  Dims strides;
};

int64_t IndexAt(const Tensor& indices, int64_t position) {
  const int64_t index = indices.Int(position);
  return index < 0 && IsUnsigned(indices.type()) ? INT64_MAX : index;
}

// The box of `sizes` inside `dims`, at starts that are clamped so that it fits.
Strided ClampedBox(Ints dims, Ints sizes, TensorSpan starts) {
  Strided box(dims);
  for (size_t a = 0; a < dims.size(); ++a) {
    box.start +=
        std::clamp<int64_t>(IndexAt(*starts[a], 0), 0, dims[a] - sizes[a]) * box.strides[a];
  }
  return box;
}

// Where the result of a movement with one source lies in that source.
Strided SourceOf(const Instruction& it, TensorSpan operands) {
  const Dims& dims = operands[0]->dims();
  const Ints axes = it.attributes->dimensions;
  if (it.opcode == kDynamicSlice)
    return ClampedBox(dims, it.type->shape.dims(), operands.subspan(1));
  Strided source(dims);
  if (it.opcode == kBroadcast) source.Spread(axes, it.type->shape.rank());
  if (it.opcode == kTranspose) source.strides = Pick(source.strides, axes);
  if (it.opcode == kReverse) {
    for (const int64_t a : axes) {
      source.start += (dims[a] - 1) * source.strides[a];
      source.strides[a] *= -1;
    }
  }
  if (it.opcode == kSlice) {
    const auto& slice = it.as<SliceAttributes>();
    source.start = source.At(slice.starts);
    for (size_t a = 0; a < dims.size(); ++a)
      source.strides[a] *= std::min(slice.strides[a], dims[a]);
  }
  return source;
}

void Place(const Tensor& part, const Strided& place, Tensor& whole) {
  ForEachIndex(part.dims(),
               [&](Ints index, int64_t flat) { CopyElement(part, flat, whole, place.At(index)); });
}

Tensor Writable(const Tensor& contents, Ints dims) {
  Tensor copy(contents.type(), dims);
  for (int64_t i = 0; i < copy.size(); ++i)
    CopyElement(contents, contents.rank() == 0 ? 0 : i, copy, i);
  return copy;
}

Tensor Padded(const Tensor& x, const Tensor& fill, const PadAttributes& pad, Ints dims) {
  Tensor result = Writable(fill, dims);
  ForEachIndex(x.dims(), [&](Ints index, int64_t flat) {
    int64_t target = 0;
    for (size_t a = 0; a < dims.size(); ++a) {
      const int64_t position = pad.low[a] + (index[a] * (pad.interior[a] + 1));
      if (position < 0 || position >= dims[a]) return;
      target = (target * dims[a]) + position;
    }
    CopyElement(x, flat, result, target);
  });
  return result;
}

// Pairs each element of the windows with one of the operand. A gather clamps a window that does not
// fit, and a scatter drops it.
void ForEachIndexed(const Instruction& it, Ints dims, const Tensor& indices, Ints windows,
                    absl::FunctionRef<void(int64_t, int64_t)> visit) {
  const auto& indexing = it.as<IndexingAttributes>();
  const Strided operand(dims);
  Dims sizes(dims.size(), 1);
  const Dims kept = OtherAxes(indexing.collapsed_axes, std::ssize(dims));
  for (size_t k = 0; k < kept.size(); ++k) sizes[kept[k]] = windows[indexing.window_axes[k]];
  Strided within = operand;
  within.strides = Pick(operand.strides, kept);
  within.Spread(indexing.window_axes, windows.size());

  Strided batch(indices.dims());
  int64_t entry_stride = 0;
  if (indexing.index_axis < indices.rank()) {
    entry_stride = batch.strides[indexing.index_axis];
    batch.strides.erase(batch.strides.begin() + indexing.index_axis);
  }
  batch.Spread(OtherAxes(indexing.window_axes, std::ssize(windows)), windows.size());

  ForEachIndex(windows, [&](Ints index, int64_t flat) {
    int64_t target = within.At(index);
    int64_t entry = batch.At(index);
    for (const int64_t a : indexing.indexed_axes) {
      const int64_t start = IndexAt(indices, entry);
      const int64_t clamped = std::clamp<int64_t>(start, 0, dims[a] - sizes[a]);
      if (clamped != start && it.opcode == kScatter) return;
      target += clamped * operand.strides[a];
      entry += entry_stride;
    }
    visit(flat, target);
  });
}

Dims WindowSizes(const Instruction& it) {
  Dims sizes;
  for (const WindowAxis& axis : it.as<WindowAttributes>().window) sizes.push_back(axis.size);
  return sizes;
}

void ForEachInWindows(const Instruction& it, Ints dims,
                      absl::FunctionRef<void(int64_t, int64_t)> visit) {
  const auto window = it.as<WindowAttributes>().window;
  const Dims sizes = WindowSizes(it);
  ForEachIndex(it.type->shape.dims(), [&](Ints outer, int64_t target) {
    ForEachIndex(sizes, [&](Ints inner, int64_t) {
      int64_t source = 0;
      for (size_t a = 0; a < dims.size(); ++a) {
        const WindowAxis& axis = window[a];
        const int64_t at =
            (outer[a] * axis.stride) + (inner[a] * axis.window_dilation) - axis.pad_low;
        if (at < 0 || at % axis.base_dilation != 0 || at / axis.base_dilation >= dims[a]) return;
        source = (source * dims[a]) + (at / axis.base_dilation);
      }
      visit(source, target);
    });
  });
}

const Dims& ResultDims(const Instruction& it) {
  return (IsArray(*it.type) ? it.type : it.type->parts[0])->shape.dims();
}

std::vector<Tensor> Combined(const Instruction& it, TensorSpan operands, ScalarProgram& combine) {
  const bool scatters = it.opcode == kScatter;
  const size_t count = scatters ? 1 : operands.size() / 2;
  const TensorSpan inputs = operands.subspan(scatters ? 2 : 0, count);
  std::vector<Tensor> results;
  for (const Tensor* initial : operands.subspan(scatters ? 0 : count, count)) {
    results.push_back(Writable(*initial, ResultDims(it)));
  }
  ForEachCombined(it, operands, [&](int64_t from, int64_t to) {
    for (size_t k = 0; k < count; ++k) {
      combine.SetArgument(k, results[k], to);
      combine.SetArgument(count + k, *inputs[k], from);
    }
    combine.Run();
    for (size_t k = 0; k < count; ++k) CopyElement(combine.result(k), 0, results[k], to);
  });
  return results;
}

std::vector<Tensor> Sorted(TensorSpan inputs, int64_t axis, ScalarProgram& less) {
  Dims lanes = inputs[0]->dims();
  const Strided layout(lanes);
  std::vector<int64_t> order(std::exchange(lanes[axis], 1));
  std::vector<Tensor> results;
  for (const Tensor* input : inputs) results.emplace_back(input->type(), input->dims());
  ForEachIndex(lanes, [&](Ints lane, int64_t) {
    const auto position = [&](int64_t i) { return layout.At(lane) + (i * layout.strides[axis]); };
    for (int64_t i = 0; i < std::ssize(order); ++i) order[i] = position(i);
    std::ranges::stable_sort(order, [&](int64_t a, int64_t b) {
      for (size_t k = 0; k < inputs.size(); ++k) {
        less.SetArgument(2 * k, *inputs[k], a);
        less.SetArgument((2 * k) + 1, *inputs[k], b);
      }
      less.Run();
      return less.result(0).Int() != 0;
    });
    for (size_t k = 0; k < inputs.size(); ++k) {
      for (int64_t i = 0; i < std::ssize(order); ++i)
        CopyElement(*inputs[k], order[i], results[k], position(i));
    }
  });
  return results;
}

Tensor Contracted(const Instruction& it, const Tensor& a, const Tensor& b) {
  const auto& dot = it.as<DotAttributes>();
  const Dims a_free = OtherAxes(Joined(dot.lhs_batch, dot.lhs_contracting), a.rank());
  const Dims b_free = OtherAxes(Joined(dot.rhs_batch, dot.rhs_contracting), b.rank());
  Strided a_outer(a.dims());
  Strided b_outer(b.dims());
  Strided a_inner = a_outer;
  Strided b_inner = b_outer;
  a_inner.strides = Pick(a_inner.strides, dot.lhs_contracting);
  b_inner.strides = Pick(b_inner.strides, dot.rhs_contracting);
  a_outer.strides =
      Joined(Pick(a_outer.strides, Joined(dot.lhs_batch, a_free)), Dims(b_free.size(), 0));
  b_outer.strides = Joined(Pick(b_outer.strides, dot.rhs_batch), Dims(a_free.size(), 0),
                           Pick(b_outer.strides, b_free));
  const Dims contracted = Pick(a.dims(), dot.lhs_contracting);

  Tensor result(it.type->element, it.type->shape.dims());
  const bool exact = kBits.contains(result.type());
  ForEachIndex(result.dims(), [&](Ints outer, int64_t flat) {
    a_inner.start = a_outer.At(outer);
    b_inner.start = b_outer.At(outer);
    uint64_t integer = 0;
    std::complex<double> number;
    ForEachIndex(contracted, [&](Ints inner, int64_t) {
      const int64_t i = a_inner.At(inner);
      const int64_t j = b_inner.At(inner);
      if (exact) {
        integer += static_cast<uint64_t>(a.Int(i)) * static_cast<uint64_t>(b.Int(j));
      } else {
        number += IsComplex(a.type()) ? a.Complex(i) * b.Complex(j) : a.Float(i) * b.Float(j);
      }
    });
    if (exact) return result.SetInt(flat, static_cast<int64_t>(integer));
    return IsComplex(result.type()) ? result.SetComplex(flat, number)
                                    : result.SetFloat(flat, number.real());
  });
  return result;
}

// Roughly how many elements a computed instruction visits.
double Visits(const Instruction& it, TensorSpan operands) {
  const auto size = static_cast<double>(Product(ResultDims(it)));
  const auto times = [&](Ints sizes) {
    return std::ranges::fold_left(sizes, size, std::multiplies<double>());
  };
  switch (it.opcode) {
    case kDot:
      return times(Pick(operands[0]->dims(), it.as<DotAttributes>().lhs_contracting));
    case kReduce:
      return static_cast<double>(operands[0]->size());
    case kReduceWindow:
      return times(WindowSizes(it));
    case kScatter:
      return static_cast<double>(operands[2]->size());
    case kSort:
      return size * std::log2(size + 1);
    default:
      return size;
  }
}

}  // namespace

Tensor FoldElementwise(const Instruction& instruction, TensorSpan operands) {
  const bool splat = std::ranges::all_of(operands, &Tensor::is_splat);
  const Ints dims = instruction.type->shape.dims();
  Tensor result(instruction.type->element, splat ? Ints() : dims);
  for (int64_t i = 0; i < result.size(); ++i) FoldElement(instruction, operands, i, result);
  return splat ? result.Splat(dims) : result;
}

bool IsMoved(const Instruction& instruction, size_t operand) {
  return operand == 0 || instruction.opcode == kConcat || instruction.opcode == kPad ||
         (instruction.opcode == kDynamicUpdateSlice && operand == 1);
}

Tensor FoldMovement(const Instruction& instruction, TensorSpan operands) {
  const Tensor& x = *operands[0];
  const Ints dims = instruction.type->shape.dims();
  if (instruction.opcode == kReshape) return x.Reshaped(dims);
  if (!IsMoved(instruction, 1) && (x.is_splat() || x.size() == 1)) return x.Splat(dims);
  if (instruction.opcode == kPad)
    return Padded(x, *operands[1], instruction.as<PadAttributes>(), dims);
  if (instruction.opcode == kDynamicUpdateSlice) {
    Tensor result = Writable(x, dims);
    Place(*operands[1], ClampedBox(dims, operands[1]->dims(), operands.subspan(2)), result);
    return result;
  }
  Tensor result(x.type(), dims);
  if (instruction.opcode == kConcat) {
    const int64_t axis = instruction.attributes->dimensions[0];
    Strided place(dims);
    for (const Tensor* part : operands) {
      Place(*part, place, result);
      place.start += part->dims()[axis] * place.strides[axis];
    }
  } else if (instruction.opcode == kGather) {
    if (x.size() == 0) return result;
    ForEachIndexed(instruction, x.dims(), *operands[1], dims,
                   [&](int64_t to, int64_t from) { CopyElement(x, from, result, to); });
  } else {
    const Strided source = SourceOf(instruction, operands);
    ForEachIndex(dims,
                 [&](Ints index, int64_t flat) { CopyElement(x, source.At(index), result, flat); });
  }
  return result;
}

void ForEachCombined(const Instruction& instruction, TensorSpan operands,
                     absl::FunctionRef<void(int64_t, int64_t)> visit) {
  const Dims& dims = operands[0]->dims();
  if (instruction.opcode == kScatter)
    return ForEachIndexed(instruction, dims, *operands[1], operands[2]->dims(), visit);
  if (instruction.opcode == kReduceWindow) return ForEachInWindows(instruction, dims, visit);
  Strided target(ResultDims(instruction));
  target.Spread(OtherAxes(instruction.attributes->dimensions, std::ssize(dims)), dims.size());
  ForEachIndex(dims, [&](Ints index, int64_t flat) { visit(flat, target.At(index)); });
}

std::vector<Tensor> FoldComputed(const ModuleData& module, const Instruction& instruction,
                                 TensorSpan operands, int64_t& budget) {
  std::optional<ScalarProgram> program;
  if (!instruction.attributes->called.empty()) {
    program = ScalarProgram::Of(module, instruction.attributes->called[0]);
    if (!program) return {};
  }
  const double steps =
      Visits(instruction, operands) * static_cast<double>(program ? program->cost() : 1);
  if (steps > static_cast<double>(budget)) return {};
  budget -= static_cast<int64_t>(steps);

  if (program) {
    return instruction.opcode == kSort
               ? Sorted(operands, instruction.attributes->dimensions[0], *program)
               : Combined(instruction, operands, *program);
  }
  if (instruction.opcode == kDot) return {Contracted(instruction, *operands[0], *operands[1])};
  Tensor result(instruction.type->element, instruction.type->shape.dims());
  if (instruction.opcode == kIota) {
    const int64_t axis = instruction.attributes->dimensions[0];
    ForEachIndex(result.dims(),
                 [&](Ints index, int64_t flat) { result.SetInt(flat, index[axis]); });
    return {result};
  }
  // A bitcast. Tensors store 4-bit elements unpacked, so their bytes are not XLA's.
  if (std::min(BitWidth(result.type()), BitWidth(operands[0]->type())) < 8) return {};
  operands[0]->Dense().bytes().copy(result.mutable_data(), result.bytes().size());
  return {result};
}

}  // namespace trestle::hlo
