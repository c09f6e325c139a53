// Strings, and what is parsed from them or printed to them.
#include <algorithm>
#include <vector>

#include "ops/prelude.h"

namespace trestle::ops {
namespace {

Shape Followed(const Shape& outer, const Shape& inner) {
  if (!outer.has_rank() || !inner.has_rank()) return {};
  return Joined(outer.dims(), inner.dims());
}

Shapes UnknownVectors(Op& op) { return Shapes(op.num_outputs(), Shape::OfRank(1)); }

// Scalars are joined to every element of the others.
Shapes JoinShape(Op& op) {
  Shape shape;
  bool all_scalars = true;
  for (int i = 0; i < op.num_inputs(); ++i) {
    if (op.shape(i).rank() == 0) continue;
    all_scalars = false;
    shape = Merge(shape, op.shape(i));
  }
  return all_scalars ? Shape::Scalar() : shape;
}

Shapes ReduceJoinShape(Op& op) {
  const Shape& x = op.shape(0);
  const bool keep = op.attr("keep_dims").boolean();
  if (!x.has_rank()) return {};
  std::optional<Dims> axes = op.known_ints(1);
  if (!axes) return keep ? Shape::OfRank(x.rank()) : Shape();
  Dims dims = x.dims();
  for (int64_t& axis : *axes) {
    axis = NormalizeAxis(axis, x.rank());
    dims[axis] = 1;
  }
  return keep ? dims : Pick(dims, OtherAxes(*axes, x.rank()));
}

Shapes SplitShape(Op& op) {
  op.shape(0, 1);
  return {Dims{kUnknown, 2}, Dims{kUnknown}, Dims{2}};
}

Shapes NGramsShape(Op& op) { return {Dims{kUnknown}, op.shape(1, 1)}; }

Shapes UnicodeDecodeShape(Op& op) {
  Shapes shapes = UnknownVectors(op);
  shapes[0] = Dims{AddSizes(op.shape(0).size(), 1)};
  return shapes;
}

Shapes UnicodeEncodeShape(Op& op) {
  const int64_t splits = op.shape(1, 1).dim(0);
  return Dims{splits > 0 ? splits - 1 : kUnknown};
}

Shapes FingerprintShape(Op& op) { return Dims{op.shape_at_least(0, 1).dim(0), 8}; }

Shapes DecodeRawShape(Op& op) { return Followed(op.shape(0), Shape::OfRank(1)); }

Shapes DecodePaddedRawShape(Op& op) {
  const int64_t bytes = op.known_int(1).value_or(kUnknown);
  const int width = ByteWidth(op.output_type());
  return Followed(op.shape(0), Dims{bytes > 0 && width > 0 ? bytes / width : kUnknown});
}

// The indices, values and dense shapes of the sparse features, then the dense features.
Shapes Features(Op& op, const Shape& batch) {
  const size_t sparse = op.attr("sparse_types").types().size();
  const int64_t rank = batch.has_rank() ? batch.rank() + 1 : kUnknown;
  Shapes shapes(sparse, Dims{kUnknown, rank});
  shapes.insert(shapes.end(), sparse, Dims{kUnknown});
  shapes.insert(shapes.end(), sparse, Dims{rank});
  for (const Shape& dense : op.attr("dense_shapes").shapes()) {
    shapes.push_back(Followed(batch, dense));
  }
  return shapes;
}

Shapes ParseExampleShape(Op& op) { return Features(op, op.shape(0, 1)); }
Shapes ParseSingleExampleShape(Op& op) { return Features(op, op.shape(0, 0)); }

// Ragged features follow: their values, then their row splits.
Shapes ParseExampleV2Shape(Op& op) {
  const Shape& batch = op.shape(0);
  Require(batch.rank() <= 1, "the examples have shape {}, but must be a scalar or a vector", batch);
  Shapes shapes = Features(op, batch);
  const size_t ragged = op.attr("ragged_value_types").types().size();
  shapes.insert(shapes.end(), ragged, Dims{kUnknown});
  shapes.insert(shapes.end(), ragged,
                Dims{batch.rank() == 1 ? AddSizes(batch.dim(0), 1) : kUnknown});
  return shapes;
}

Shapes DecodeImageShape(Op& op) {
  const int64_t channels = op.attr("channels").integer();
  return Dims{kUnknown, kUnknown, channels > 0 ? channels : kUnknown};
}

Shapes DecodeGifShape(Op& /*op*/) { return Dims{kUnknown, kUnknown, kUnknown, 3}; }

Shapes SubstrShape(Op& op) { return BroadcastShapes(op.shape(0), Merge(op.shape(1), op.shape(2))); }

Shapes PrintShape(Op& op) { return op.fact(0); }

constexpr OpSpec Elementwise(std::string_view name) {
  return {.name = name, .shape = SameAsInput<0>};
}
constexpr OpSpec ScalarResult(std::string_view name) {
  return {.name = name, .shape = ScalarOutputs};
}

constexpr OpSpec kOps[] = {
    Elementwise("AsString"),
    Elementwise("DecodeBase64"),
    Elementwise("DecodeCSV"),
    Elementwise("DecodeCompressed"),
    Elementwise("DecodeJSONExample"),
    Elementwise("EncodeBase64"),
    Elementwise("RegexFullMatch"),
    Elementwise("RegexReplace"),
    Elementwise("StaticRegexFullMatch"),
    Elementwise("StaticRegexReplace"),
    Elementwise("StringLength"),
    Elementwise("StringLower"),
    Elementwise("StringStrip"),
    Elementwise("StringToHashBucket"),
    Elementwise("StringToHashBucketFast"),
    Elementwise("StringToHashBucketStrong"),
    Elementwise("StringToNumber"),
    Elementwise("StringUpper"),
    Elementwise("UnicodeScript"),
    Elementwise("UnicodeTranscode"),
    {.name = "Fingerprint", .shape = FingerprintShape},
    {.name = "ReduceJoin", .shape = ReduceJoinShape},
    {.name = "StringJoin", .shape = JoinShape},
    {.name = "StringNGrams", .shape = NGramsShape},
    {.name = "StringSplit", .shape = SplitShape},
    {.name = "StringSplitV2", .shape = SplitShape},
    {.name = "Substr", .shape = SubstrShape},
    {.name = "UnicodeDecode", .shape = UnicodeDecodeShape},
    {.name = "UnicodeDecodeWithOffsets", .shape = UnicodeDecodeShape},
    {.name = "UnicodeEncode", .shape = UnicodeEncodeShape},

    {.name = "DecodeAndCropJpeg", .shape = DecodeImageShape},
    {.name = "DecodeBmp", .shape = DecodeImageShape},
    {.name = "DecodeGif", .shape = DecodeGifShape},
    {.name = "DecodeJpeg", .shape = DecodeImageShape},
    {.name = "DecodePaddedRaw", .shape = DecodePaddedRawShape},
    {.name = "DecodePng", .shape = DecodeImageShape},
    {.name = "DecodeRaw", .shape = DecodeRawShape},
    {.name = "ParseExample", .shape = ParseExampleShape},
    {.name = "ParseExampleV2", .shape = ParseExampleV2Shape},
    {.name = "ParseSingleExample", .shape = ParseSingleExampleShape},

    {.name = "MatchingFiles", .shape = UnknownVectors},
    {.name = "Print", .shape = PrintShape},
    ScalarResult("EncodeJpeg"),
    ScalarResult("HistogramSummary"),
    ScalarResult("ImageSummary"),
    ScalarResult("MergeSummary"),
    ScalarResult("ReadFile"),
    ScalarResult("ScalarSummary"),
    ScalarResult("SerializeTensor"),
    ScalarResult("ShardedFilename"),
    ScalarResult("StringFormat"),
    ScalarResult("TensorSummaryV2"),
    ScalarResult("Timestamp"),
};

}  // namespace

OpFamily StringOps() { return kOps; }

}  // namespace trestle::ops
