// Strings, and what is parsed from them or printed to them.
#include <algorithm>
#include <optional>
#include <string>

#include "ops/prelude.h"

namespace trestle::ops {
namespace {

Shape Followed(const Shape& outer, const Shape& inner) {
  if (!outer.has_rank() || !inner.has_rank()) return {};
  return Joined(outer.dims(), inner.dims());
}

Shapes UnknownVectors(Op& op) { return Shapes(op.num_outputs(), Shape::OfRank(1)); }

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

size_t TypeCount(Op& op, const std::string& key) {
  const Attr* types = op.find_attr(key);
  return types == nullptr ? 0 : types->types().size();
}

// The indices, values and dense shapes of the sparse features, then the dense features.
void AddFeatures(Op& op, const std::string& prefix, const Shape& batch, Shapes& shapes) {
  const size_t sparse = TypeCount(op, prefix + "sparse_types");
  const int64_t rank = batch.has_rank() ? batch.rank() + 1 : kUnknown;
  shapes.insert(shapes.end(), sparse, Dims{kUnknown, rank});
  shapes.insert(shapes.end(), sparse, Dims{kUnknown});
  shapes.insert(shapes.end(), sparse, Dims{rank});
  for (const Shape& dense : op.attr(prefix + "dense_shapes").shapes()) {
    shapes.push_back(Followed(batch, dense));
  }
}

// The values of the ragged features, then their row splits.
void AddRaggedFeatures(Op& op, const std::string& prefix, const Shape& batch, Shapes& shapes) {
  const size_t ragged = TypeCount(op, prefix + "ragged_value_types");
  shapes.insert(shapes.end(), ragged, Dims{kUnknown});
  // For a lone sequence example, the kernel leaves a scalar in place of the splits.
  const bool is_vector = batch.rank() == 1 || prefix.empty();
  const int64_t splits = batch.rank() == 1 ? AddSizes(batch.dim(0), 1) : kUnknown;
  shapes.insert(shapes.end(), ragged, is_vector ? Shape(Dims{splits}) : Shape());
}

// The newest form of each parser takes one example or a vector of them.
Shape ExampleBatch(Op& op) {
  if (!op.op_name().ends_with("V2"))
    return op.shape(0, op.op_name().starts_with("ParseSingle") ? 0 : 1);
  Require(op.shape(0).rank() <= 1, "the examples have shape {}, but must be a scalar or a vector",
          op.shape(0));
  return op.shape(0);
}

Shapes ExampleShape(Op& op) {
  const Shape batch = ExampleBatch(op);
  Shapes shapes;
  AddFeatures(op, "", batch, shapes);
  AddRaggedFeatures(op, "", batch, shapes);
  return shapes;
}

Shapes SequenceExampleShape(Op& op) {
  const Shape batch = ExampleBatch(op);
  Shapes shapes;
  AddFeatures(op, "context_", batch, shapes);
  AddRaggedFeatures(op, "context_", batch, shapes);
  AddFeatures(op, "feature_list_", Followed(batch, Shape::OfRank(1)), shapes);
  shapes.insert(shapes.end(), TypeCount(op, "feature_list_dense_types"), batch);  // The lengths.
  AddRaggedFeatures(op, "feature_list_", batch, shapes);
  shapes.resize(op.num_outputs(), Dims{kUnknown});  // The inner row splits.
  return shapes;
}

// How many values each field has, then the values of each.
Shapes DecodeProtoShape(Op& op) {
  Shapes shapes(op.num_outputs(), Followed(op.shape(0), Shape::OfRank(1)));
  shapes[0] = Followed(op.shape(0), Dims{op.num_outputs() - 1});
  return shapes;
}

Shapes DecodeWavShape(Op& op) {
  const auto size = [&](std::string_view key) {
    return std::max(op.attr(key).integer(), kUnknown);
  };
  return {Dims{size("desired_samples"), size("desired_channels")}, Shape::Scalar()};
}

Shapes DecodeImageShape(Op& op) {
  const Attr* animated = op.find_attr("expand_animations");
  if (animated != nullptr && animated->boolean()) return {};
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
    {.name = "StringJoin", .shape = SameAsNonScalarInputs},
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
    {.name = "DecodeImage", .shape = DecodeImageShape},
    {.name = "DecodeProtoV2", .shape = DecodeProtoShape},
    {.name = "DecodeWav", .shape = DecodeWavShape},
    {.name = "DecodeJpeg", .shape = DecodeImageShape},
    {.name = "DecodePaddedRaw", .shape = DecodePaddedRawShape},
    {.name = "DecodePng", .shape = DecodeImageShape},
    {.name = "DecodeRaw", .shape = DecodeRawShape},
    {.name = "ParseExample", .shape = ExampleShape},
    {.name = "ParseExampleV2", .shape = ExampleShape},
    {.name = "ParseSequenceExample", .shape = SequenceExampleShape},
    {.name = "ParseSequenceExampleV2", .shape = SequenceExampleShape},
    {.name = "ParseSingleSequenceExample", .shape = SequenceExampleShape},
    {.name = "ParseSingleExample", .shape = ExampleShape},

    {.name = "MatchingFiles", .shape = UnknownVectors},
    {.name = "ReaderReadUpToV2", .shape = UnknownVectors},
    {.name = "Print", .shape = PrintShape},
    ScalarResult("EncodeJpeg"),
    ScalarResult("HistogramSummary"),
    ScalarResult("ImageSummary"),
    ScalarResult("MergeSummary"),
    ScalarResult("ReadFile"),
    ScalarResult("ReaderReadV2"),
    ScalarResult("ScalarSummary"),
    ScalarResult("SerializeTensor"),
    ScalarResult("ShardedFilename"),
    ScalarResult("StringFormat"),
    ScalarResult("TFRecordReaderV2"),
    ScalarResult("TextLineReaderV2"),
    ScalarResult("WholeFileReaderV2"),
    ScalarResult("TensorSummaryV2"),
    ScalarResult("Timestamp"),
};

}  // namespace

OpFamily StringOps() { return kOps; }

}  // namespace trestle::ops
