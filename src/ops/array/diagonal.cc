// Ops on the diagonals of matrices. Diagonal k holds the elements with column - row = k.
#include <algorithm>
#include <optional>
#include <string_view>

#include "ops/array/indexing.h"
#include "ops/prelude.h"

namespace trestle::ops {
namespace {

// Diagonals `low` to `high`. They are packed as rows, the highest first, and each is as long as the
// longest. A single one has no axis for that.
struct Band {
  int64_t low = 0;
  int64_t high = 0;
  bool upper_to_right = false;  // Whether short diagonals above the main one are padded in front.
  bool lower_to_right = false;

  int64_t count() const { return high - low + 1; }
  int packed_rank() const { return low == high ? 1 : 2; }

  Dims PackedDims(int64_t rows, int64_t columns) const {
    int64_t longest = kUnknown;
    if (rows != kUnknown && columns != kUnknown) {
      for (const int64_t k : {low, high}) {
        Require(k == 0 || (-rows < k && k < columns), "a {} by {} matrix has no diagonal {}", rows,
                columns, k);
      }
      longest = std::min(rows + std::min<int64_t>(high, 0), columns - std::max<int64_t>(low, 0));
    }
    return low == high ? Dims{longest} : Dims{count(), longest};
  }

  // Where diagonals `k` start in their packed rows.
  Value Offsets(Value k, int64_t rows, int64_t columns) const {
    const Value spare =
        PackedDims(rows, columns).back() - Min(rows + Min(k, 0), columns - Max(k, 0));
    return Select(Ge(k, 0), upper_to_right ? Term(spare) : Term(FullLike(k, 0)),
                  lower_to_right ? Term(spare) : Term(0));
  }
};

// The first versions of these ops have no input `k`, and the second ones no attribute `align`.
std::optional<Band> KnownBand(Op& op, int input) {
  if (input >= op.num_inputs()) return Band();
  const std::optional<Dims> k = op.known_ints(input);
  if (!k) return std::nullopt;
  Require(
      op.shape(input).rank() <= 1 && (k->size() == 1 || k->size() == 2) && k->front() <= k->back(),
      "k must be one diagonal, or the lowest and the highest, but is {}", *k);
  const Attr* attr = op.find_attr("align");
  const std::string_view align = attr != nullptr ? attr->string() : "";
  return Band{k->front(), k->back(), align.starts_with("RIGHT"), align.ends_with("RIGHT")};
}

Band ConstantBand(Lowering& op, int input) { return KnownBand(op, input).value_or(Band()); }

Ints Leading(const Dims& dims, int dropped) { return Ints(dims).first(dims.size() - dropped); }

// Takes element [i, j] of each matrix of x, for i and j of one shape.
Value TakeFromMatrices(Value x, Value i, Value j) {
  const Value flat = Reshape(x, Joined(Leading(x.dims(), 2), {x.dim(-2) * x.dim(-1)}));
  return Take(flat, i * x.dim(-1) + j, x.rank() - 2);
}

Value SingleDiagonal(Value x, int64_t k) {
  const int64_t rows = x.dim(-2);
  const int64_t columns = x.dim(-1);
  const Value flat = Reshape(x, Joined(Leading(x.dims(), 2), {rows * columns}));
  const int64_t length = Band{k, k}.PackedDims(rows, columns)[0];
  if (length == 0) return SliceAxis(flat, -1, 0, 0);
  const int64_t first = k >= 0 ? k : -k * columns;
  return SliceAxis(flat, -1, first, first + ((length - 1) * (columns + 1)) + 1, columns + 1);
}

// `matrices`, with the band replaced by `packed`.
Value WithBand(Value matrices, Value packed, const Band& band) {
  if (matrices.size() == 0) return matrices;
  Builder& builder = matrices.builder();
  const int64_t rows = matrices.dim(-2);
  const int64_t columns = matrices.dim(-1);
  const DType type = IndexType(MultiplySizes(rows + columns, std::min(rows, columns)));
  const Value row = builder.Iota(type, {rows, columns}, 0);
  const Value column = builder.Iota(type, {rows, columns}, 1);
  const Value k = column - row;
  if (band.low == band.high) {
    // An upper diagonal has one element in each row, and a lower one in each column.
    const int axis = matrices.rank() - (band.low >= 0 ? 2 : 1);
    const Value line = PadAxis(packed, 0, -1, 0, matrices.dim(axis) - packed.dim(-1));
    const Dims axes = Joined(Sequence(0, matrices.rank() - 2), {axis});
    return Select(Eq(k, band.low), BroadcastInDim(line, matrices.dims(), axes), matrices);
  }
  const Value place = Min(row, column) + band.Offsets(k, rows, columns);
  return Select(Ge(k, band.low) & Le(k, band.high), TakeFromMatrices(packed, band.high - k, place),
                matrices);
}

Shapes MatrixDiagShape(Op& op) {
  const std::optional<Band> band = KnownBand(op, 1);
  const bool has_sizes = op.num_inputs() > 1;
  if (has_sizes) op.RequireScalar(4);
  if (!band || !op.shape(0).has_rank()) return Shape();
  const Shape& packed = op.shape_at_least(0, band->packed_rank());
  Require(band->low == band->high || Compatible(packed.dim(-2), band->count()),
          "shape {} does not hold {} diagonals", packed, band->count());
  const int64_t least_rows = AddSizes(packed.dim(-1), std::max<int64_t>(-band->high, 0));
  const int64_t least_columns = AddSizes(packed.dim(-1), std::max<int64_t>(band->low, 0));
  const std::optional<int64_t> rows = has_sizes ? op.known_int(2) : -1;
  const std::optional<int64_t> columns = has_sizes ? op.known_int(3) : -1;
  const auto size = [](std::optional<int64_t> given, std::optional<int64_t> other, int64_t least,
                       int64_t other_least) {
    if (!given || (given == -1 && !other)) return kUnknown;
    if (given == -1) return other == -1 ? std::max(least, other_least) : least;
    Require(*given >= std::max<int64_t>(least, 0), "a size of {} is too small for the diagonals",
            *given);
    return *given;
  };
  const Dims matrix = {size(rows, columns, least_rows, least_columns),
                       size(columns, rows, least_columns, least_rows)};
  Require(Compatible(matrix[0], least_rows) || Compatible(matrix[1], least_columns),
          "diagonals of length {} do not span a {} by {} matrix", packed.dim(-1), matrix[0],
          matrix[1]);
  return Joined(Leading(packed.dims(), band->packed_rank()), matrix);
}

Results LowerMatrixDiag(Lowering& op) {
  const Value padding = op.num_inputs() > 1 ? op.input(4) : ScalarLike(op.input(0), 0);
  return WithBand(BroadcastTo(padding, op.output_dims()), op.input(0), ConstantBand(op, 1));
}

// The shape of the packed band of the matrices in input 0.
Shape PackedShape(Op& op, int k_input) {
  const Shape& x = op.shape_at_least(0, 2);
  const std::optional<Band> band = KnownBand(op, k_input);
  if (!band || !x.has_rank()) return {};
  return Joined(Leading(x.dims(), 2), band->PackedDims(x.dim(-2), x.dim(-1)));
}

Shapes MatrixDiagPartShape(Op& op) {
  if (op.num_inputs() > 1) op.RequireScalar(2);
  return PackedShape(op, 1);
}

Results LowerMatrixDiagPart(Lowering& op) {
  const Value x = op.input(0);
  const Band band = ConstantBand(op, 1);
  if (band.low == band.high) return SingleDiagonal(x, band.low);
  const int64_t rows = x.dim(-2);
  const int64_t columns = x.dim(-1);
  const Dims packed = band.PackedDims(rows, columns);
  const DType type = IndexType(MultiplySizes(rows + columns, columns));
  const Value k = band.high - op.builder().Iota(type, packed, 0);
  const Value step = op.builder().Iota(type, packed, 1) - band.Offsets(k, rows, columns);
  const Value row = step - Min(k, 0);
  const Value column = step + Max(k, 0);
  return Select(Ge(step, 0) & Lt(row, rows) & Lt(column, columns), TakeFromMatrices(x, row, column),
                op.input(2));
}

Shapes MatrixSetDiagShape(Op& op) {
  const Shape packed = PackedShape(op, 2);
  const Shape& given = op.shape_at_least(1, 1);
  Require(Compatible(packed, given),
          "the diagonals have shape {}, but matrices of shape {} need {}", given, op.shape(0),
          packed);
  const std::optional<Band> band = KnownBand(op, 2);
  if (!band || given.rank() < band->packed_rank()) return op.shape(0);
  return Merge(op.shape(0),
               Joined(Leading(given.dims(), band->packed_rank()), {kUnknown, kUnknown}));
}

Results LowerMatrixSetDiag(Lowering& op) {
  return WithBand(op.input(0), op.input(1), ConstantBand(op, 2));
}

Shapes DiagShape(Op& op) {
  const Shape& x = op.shape_at_least(0, 1);
  return x.has_rank() ? Joined(x.dims(), x.dims()) : x;
}

Results LowerDiag(Lowering& op) {
  const Value x = op.input(0);
  const Value zeros = op.builder().Scalar(x.type(), 0, {x.size(), x.size()});
  return Reshape(WithBand(zeros, Reshape(x, {x.size()}), Band()), op.output_dims());
}

Shapes DiagPartShape(Op& op) {
  const Shape& x = op.shape_at_least(0, 2);
  if (!x.has_rank()) return x;
  Require(x.rank() % 2 == 0, "the input must have an even rank, but has shape {}", x);
  return Merge(Ints(x.dims()).first(x.rank() / 2), Ints(x.dims()).last(x.rank() / 2));
}

Results LowerDiagPart(Lowering& op) {
  const int64_t size = Product(op.output_dims());
  return Reshape(SingleDiagonal(Reshape(op.input(0), {size, size}), 0), op.output_dims());
}

Shapes BandPartShape(Op& op) {
  op.RequireScalar(1);
  op.RequireScalar(2);
  return op.shape_at_least(0, 2);
}

Results LowerBandPart(Lowering& op) {
  Value x = op.input(0);
  const Dims matrix = {x.dim(-2), x.dim(-1)};
  const Value row = op.builder().Iota(op.type(1), matrix, 0);
  const Value column = op.builder().Iota(op.type(1), matrix, 1);
  for (const int input : {1, 2}) {
    const std::optional<int64_t> known = op.known_int(input);
    if (known.value_or(0) < 0) continue;  // That whole side is kept.
    const Value width = op.input(input);
    const Value near = Le(input == 1 ? row - column : column - row, width);
    x = Select(known ? near : near | Lt(width, 0), x, 0);
  }
  return x;
}

constexpr OpSpec kOps[] = {
    {.name = "Diag", .tier = kFallback, .shape = DiagShape, .lower = LowerDiag},
    {.name = "DiagPart", .shape = DiagPartShape, .lower = LowerDiagPart},
    {.name = "MatrixBandPart", .shape = BandPartShape, .lower = LowerBandPart},
    {.name = "MatrixDiag", .tier = kFallback, .shape = MatrixDiagShape, .lower = LowerMatrixDiag},
    {.name = "MatrixDiagV2",
     .tier = kFallback,
     .constant_inputs = {1, 2, 3},
     .shape = MatrixDiagShape,
     .lower = LowerMatrixDiag},
    {.name = "MatrixDiagV3",
     .tier = kFallback,
     .constant_inputs = {1, 2, 3},
     .shape = MatrixDiagShape,
     .lower = LowerMatrixDiag},
    {.name = "MatrixDiagPart",
     .tier = kFallback,
     .shape = MatrixDiagPartShape,
     .lower = LowerMatrixDiagPart},
    {.name = "MatrixDiagPartV2",
     .tier = kFallback,
     .constant_inputs = {1},
     .shape = MatrixDiagPartShape,
     .lower = LowerMatrixDiagPart},
    {.name = "MatrixDiagPartV3",
     .tier = kPreferred,
     .constant_inputs = {1},
     .shape = MatrixDiagPartShape,
     .lower = LowerMatrixDiagPart},
    {.name = "MatrixSetDiag",
     .tier = kFallback,
     .shape = MatrixSetDiagShape,
     .lower = LowerMatrixSetDiag},
    {.name = "MatrixSetDiagV2",
     .tier = kFallback,
     .constant_inputs = {2},
     .shape = MatrixSetDiagShape,
     .lower = LowerMatrixSetDiag},
    {.name = "MatrixSetDiagV3",
     .tier = kFallback,
     .constant_inputs = {2},
     .shape = MatrixSetDiagShape,
     .lower = LowerMatrixSetDiag},
};

}  // namespace

OpFamily DiagonalOps() { return kOps; }

}  // namespace trestle::ops
