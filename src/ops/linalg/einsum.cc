// Einsum, as one dot between operands that have first given up their diagonals and lone sums.

#include <algorithm>
#include <array>
#include <cstdint>
#include <string_view>
#include <utility>

#include "absl/strings/ascii.h"
#include "ops/math/widen.h"
#include "ops/prelude.h"

namespace trestle::ops {
namespace {

// A label is a letter's code. The axes under an ellipsis are -1, -2, ... from its last one, which
// lines them up as broadcasting does.
using Labels = Dims;
constexpr std::string_view kEllipsis = "...";

int64_t IndexOf(const Labels& labels, int64_t label) {
  return std::ranges::find(labels, label) - labels.begin();
}
bool Has(const Labels& labels, int64_t label) {
  return IndexOf(labels, label) < std::ssize(labels);
}

// The text for one operand, or for the output.
struct Subscript {
  explicit Subscript(std::string_view text) {
    const size_t at = text.find(kEllipsis);
    has_ellipsis = at != std::string_view::npos;
    before = text.substr(0, at);
    if (has_ellipsis) after = text.substr(at + kEllipsis.size());
    Require(std::ranges::all_of(before, absl::ascii_isalpha) &&
                std::ranges::all_of(after, absl::ascii_isalpha),
            "the subscript '{}' may have only letters and one ellipsis", text);
  }

  int letters() const { return static_cast<int>(before.size() + after.size()); }
  Labels Expand(int ellipsis_rank) const {
    Labels labels(before.begin(), before.end());
    for (int label = -ellipsis_rank; label < 0; ++label) labels.push_back(label);
    for (const char letter : after) labels.push_back(letter);
    return labels;
  }

  std::string_view before;
  std::string_view after;
  bool has_ellipsis = false;
};

// The equation, with a label for each axis. An operand of unknown rank has only its letters.
struct Equation {
  explicit Equation(const Op& op) {
    const std::string_view text = op.attr("equation").string();
    const size_t arrow = text.find("->");
    const size_t comma = text.substr(0, arrow).find(',');
    Require(arrow != std::string_view::npos && op.num_inputs() == (comma < arrow ? 2 : 1),
            "the equation '{}' must have a subscript for each of one or two operands, then '->'",
            text);
    int ellipsis_rank = 0;
    for (int i = 0; i < op.num_inputs(); ++i) {
      const size_t start = i == 0 ? 0 : comma + 1;
      const Subscript subscript(
          text.substr(start, (i == 0 ? std::min(comma, arrow) : arrow) - start));
      const Shape& shape = op.shape(i);
      const int extra = shape.has_rank() ? shape.rank() - subscript.letters() : 0;
      Require(subscript.has_ellipsis ? extra >= 0 : extra == 0,
              "operand {} has shape {}, which does not fit the equation '{}'", i, shape, text);
      ranked = ranked && (shape.has_rank() || !subscript.has_ellipsis);
      ellipsis_rank = std::max(ellipsis_rank, extra);
      inputs[i] = subscript.Expand(extra);
    }
    const Subscript result(text.substr(arrow + 2));
    Require(result.has_ellipsis || ellipsis_rank == 0,
            "the equation '{}' needs an ellipsis in its output, for {} axes", text, ellipsis_rank);
    ranked = ranked || !result.has_ellipsis;
    output = result.Expand(ellipsis_rank);
  }

  std::array<Labels, 2> inputs;
  Labels output;
  bool ranked = true;  // Whether the output's rank is known.
};

Shapes EinsumShape(Op& op) {
  const Equation equation(op);
  if (!equation.ranked) return Shape();
  absl::InlinedVector<std::pair<int64_t, int64_t>, 12> sizes;
  const auto find = [&](int64_t label) {
    return std::ranges::find(sizes, label, &std::pair<int64_t, int64_t>::first);
  };
  for (int i = 0; i < op.num_inputs(); ++i) {
    const Shape& shape = op.shape(i);
    for (size_t axis = 0; axis < equation.inputs[i].size(); ++axis) {
      const int64_t label = equation.inputs[i][axis];
      const int64_t size = shape.has_rank() ? shape.dims()[axis] : kUnknown;
      auto* const seen = find(label);
      if (seen == sizes.end()) {
        sizes.emplace_back(label, size);
      } else if (label < 0) {
        seen->second = BroadcastShapes(Dims{seen->second}, Dims{size}).dim(0);
      } else if (seen->second != size) {
        Require(Compatible(seen->second, size), "the label '{}' stands for sizes {} and {}",
                static_cast<char>(label), seen->second, size);
        seen->second = Merge(seen->second, size);
      }
    }
  }
  Dims dims;
  for (const int64_t label : equation.output) {
    const auto* const seen = find(label);
    Require(seen != sizes.end(), "the output's label '{}' is in no operand",
            static_cast<char>(label));
    dims.push_back(seen->second);
  }
  return dims;
}

struct Factor {
  Value value;
  Labels labels;
};

// Leaves one axis for each label. A diagonal is every (n + 1)th element of a flattened square.
void TakeDiagonals(Factor& x) {
  for (int64_t axis = 1; axis < std::ssize(x.labels);) {
    const int64_t first = IndexOf(x.labels, x.labels[axis]);
    if (first == axis) {
      ++axis;
      continue;
    }
    const int64_t n = x.value.dim(axis);
    const Dims others = OtherAxes({first, axis}, x.value.rank());
    const Value flat = Reshape(Transpose(x.value, Joined({first, axis}, others)),
                               Joined({n * n}, Pick(x.value.dims(), others)));
    x = {SliceAxis(flat, 0, 0, n * n, n + 1), Joined({x.labels[axis]}, Pick(x.labels, others))};
  }
}

// Drops the axes that would be broadcast, which makes those of `other` free ones of the dot.
void DropBroadcastAxes(Factor& x, const Factor& other) {
  for (int64_t axis = std::ssize(x.labels) - 1; axis >= 0; --axis) {
    const int64_t label = x.labels[axis];
    if (label < 0 && x.value.dim(axis) == 1 && Has(other.labels, label) &&
        other.value.dim(IndexOf(other.labels, label)) != 1) {
      x.value = RemoveAxis(x.value, axis);
      x.labels.erase(x.labels.begin() + axis);
    }
  }
}

void SumLoneAxes(Factor& x, const Labels& other, const Labels& output) {
  Dims lone;
  for (int axis = 0; axis < std::ssize(x.labels); ++axis) {
    if (!Has(other, x.labels[axis]) && !Has(output, x.labels[axis])) lone.push_back(axis);
  }
  if (lone.empty()) return;
  x = {Sum(x.value, lone), Pick(x.labels, OtherAxes(lone, x.value.rank()))};
}

Factor Contract(const Factor& a, const Factor& b, const Labels& output) {
  DotDims dims;
  Labels labels;
  for (int axis = 0; axis < std::ssize(a.labels); ++axis) {
    const int64_t label = a.labels[axis];
    const int64_t match = IndexOf(b.labels, label);
    if (match == std::ssize(b.labels)) continue;
    const bool kept = Has(output, label);
    (kept ? dims.lhs_batch : dims.lhs_contracting).push_back(axis);
    (kept ? dims.rhs_batch : dims.rhs_contracting).push_back(match);
    if (kept) labels.push_back(label);
  }
  for (const int64_t label : a.labels) {
    if (!Has(b.labels, label)) labels.push_back(label);
  }
  for (const int64_t label : b.labels) {
    if (!Has(a.labels, label)) labels.push_back(label);
  }
  return {Dot(a.value, b.value, dims), std::move(labels)};
}

// Whether the output lists the free axes of b first, so that b * a may need no transpose.
bool SecondLeads(const Labels& a, const Labels& b, const Labels& output) {
  for (const int64_t label : output) {
    if (Has(a, label) != Has(b, label)) return Has(b, label);
  }
  return false;
}

// Puts the axes in the output's order. A label that the output repeats makes a diagonal.
Value Arrange(const Factor& x, const Labels& output, Ints dims) {
  Dims order;
  Dims places;
  for (int axis = 0; axis < std::ssize(output); ++axis) {
    if (IndexOf(output, output[axis]) != axis) continue;
    order.push_back(IndexOf(x.labels, output[axis]));
    places.push_back(axis);
  }
  Value result = Transpose(x.value, order);
  if (places.size() == output.size()) return result;
  Builder& builder = result.builder();
  result = BroadcastInDim(result, dims, places);
  for (const int64_t axis : OtherAxes(places, std::ssize(output))) {
    const int64_t first = IndexOf(output, output[axis]);
    result = Select(Eq(builder.Iota(kI32, dims, axis), builder.Iota(kI32, dims, first)), result, 0);
  }
  return result;
}

Results Einsum(Lowering& op) {
  Equation equation(op);
  const Labels& output = equation.output;
  Factor a{op.input(0), std::move(equation.inputs[0])};
  TakeDiagonals(a);
  if (op.num_inputs() == 1) {
    SumLoneAxes(a, {}, output);
    return Arrange(a, output, op.output_dims());
  }
  Factor b{op.input(1), std::move(equation.inputs[1])};
  TakeDiagonals(b);
  DropBroadcastAxes(a, b);
  DropBroadcastAxes(b, a);
  SumLoneAxes(a, b.labels, output);
  SumLoneAxes(b, a.labels, output);
  const bool swap = SecondLeads(a.labels, b.labels, output);
  return Arrange(Contract(swap ? b : a, swap ? a : b, output), output, op.output_dims());
}

constexpr OpSpec kOps[] = {
    {.name = "Einsum", .types = kNumbers, .shape = EinsumShape, .lower = Einsum},
    {.name = "XlaEinsum", .tier = kFallback, .shape = EinsumShape, .lower = Einsum},
};

}  // namespace

OpFamily EinsumOps() { return kOps; }

}  // namespace trestle::ops
