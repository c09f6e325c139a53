#include "passes/tpu/tiles.h"

#include <algorithm>
#include <utility>

#include "passes/edit.h"

namespace trestle::tpu {
namespace {

Port Constant(const Tiler& tiler, Ints dims, Ints values) {
  const Port constant = AddConstant(tiler.graph, tiler.name + "/Const",
                                    Tensor::OfInts(DType::kI32, dims, values), tiler.device);
  tiler.graph.AddControlEdge(tiler.after, constant.node);
  return constant;
}

NodeId Add(const Tiler& tiler, std::string_view op, absl::Span<const Port> inputs,
           const NamedValue& attr) {
  return tiler.graph.AddNode(Format("{}/{}", tiler.name, op), op, inputs,
                             {{"T", AttrValue::Type(tiler.type)}, attr}, tiler.device);
}

// What each axis lacks of a multiple of its tiles; empty if none does, as far as is known.
Dims Padding(const Tiler& tiler) {
  Dims padding;
  for (int axis = 0; axis < std::ssize(tiler.tiles); ++axis) {
    const int64_t size = std::max<int64_t>(tiler.shape.dim(axis), 0);
    padding.push_back((CeilDiv(size, tiler.tiles[axis]) * tiler.tiles[axis]) - size);
  }
  return std::ranges::max(padding) == 0 ? Dims() : padding;
}

}  // namespace

std::vector<Port> Tiler::Cut(Port whole) const {
  if (const Dims padding = Padding(*this); !padding.empty()) {
    Dims pairs;
    for (const int64_t high : padding) pairs.insert(pairs.end(), {0, high});
    whole = {Add(*this, "Pad", {whole, Constant(*this, {std::ssize(padding), 2}, pairs)},
                 {"Tpaddings", AttrValue::Type(DType::kI32)})};
  }
  std::vector<Port> parts = {whole};
  for (int64_t axis = 0; axis < std::ssize(tiles); ++axis) {
    if (tiles[axis] == 1) continue;
    const Port along = Constant(*this, {}, {axis});
    for (const Port part : std::exchange(parts, {})) {
      const NodeId split =
          Add(*this, "Split", {along, part}, {"num_split", AttrValue::Int(tiles[axis])});
      for (int i = 0; i < tiles[axis]; ++i) parts.push_back({split, i});
    }
  }
  return parts;
}

Port Tiler::Join(std::vector<Port> parts) const {
  for (int64_t axis = std::ssize(tiles) - 1; axis >= 0; --axis) {
    if (tiles[axis] == 1) continue;
    const Port along = Constant(*this, {}, {axis});
    const std::vector<Port> row = std::exchange(parts, {});
    for (auto first = row.begin(); first != row.end(); first += tiles[axis]) {
      std::vector<Port> inputs(first, first + tiles[axis]);
      inputs.push_back(along);
      parts.push_back({Add(*this, "ConcatV2", inputs, {"N", AttrValue::Int(tiles[axis])})});
    }
  }
  if (Padding(*this).empty()) return parts[0];
  // An unknown size is -1, which Slice takes for the whole axis.
  return {Add(*this, "Slice",
              {parts[0], Constant(*this, {shape.rank()}, Dims(shape.rank(), 0)),
               Constant(*this, {shape.rank()}, shape.dims())},
              {"Index", AttrValue::Type(DType::kI32)})};
}

}  // namespace trestle::tpu
