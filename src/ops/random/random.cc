// The random ops. Each pairs a way of finding its source with a distribution.
#include <string_view>
#include <utility>

#include "ops/array/geometry.h"
#include "ops/array/indexing.h"
#include "ops/math/widen.h"
#include "ops/prelude.h"
#include "ops/random/bounded_normal.h"
#include "ops/random/source.h"
#include "trestle/hlo/evaluate.h"

namespace trestle::ops {
namespace {

// ---- Sources.

// TensorFlow's numbers for the algorithms.
constexpr int64_t kPhiloxId = 1;
constexpr int64_t kThreeFryId = 2;
constexpr int64_t kAutomaticId = 3;

RngAlgorithm AutomaticAlgorithm(Lowering& op) {
  return op.target() == Target::kTpu ? RngAlgorithm::kDefault : RngAlgorithm::kPhilox;
}

RngAlgorithm NamedAlgorithm(Lowering& op, int input) {
  const int64_t id = op.integer(input);
  if (id == kAutomaticId) return AutomaticAlgorithm(op);
  Require(id == kPhiloxId || id == kThreeFryId,
          "the algorithm is {}, but must be 1 (Philox), 2 (ThreeFry) or 3 (automatic)", id);
  return id == kPhiloxId ? RngAlgorithm::kPhilox : RngAlgorithm::kThreeFry;
}

Value AutomaticId(Lowering& op) {
  return op.builder().Scalar(kI32, op.target() == Target::kTpu ? kAutomaticId : kPhiloxId);
}

int64_t CounterWords(RngAlgorithm algorithm) {
  return algorithm == RngAlgorithm::kThreeFry ? 1 : 2;
}

// The counter at the front of `words`, with a high word of zero if the algorithm has none.
Value CounterIn(Value words, RngAlgorithm algorithm) {
  const int64_t count = CounterWords(algorithm);
  Require(words.rank() == 1 && words.size() >= count,
          "the counter has shape {}, but the algorithm needs {} words", words.shape(), count);
  return PadAxis(SliceAxis(words, 0, 0, count), 0, 0, 0, 2 - count);
}

// The key and the counter that a seed of two integers stands for.
std::pair<Value, Value> SeedState(Lowering& op, int input) {
  Builder& builder = op.builder();
  const Value seed = op.input(input);
  Require(seed.dims() == Dims{2}, "the seed has shape {}, but needs [2]", seed.shape());
  if (op.target() == Target::kTpu && BitWidth(seed.type()) == 32) {
    const Value words = Convert(Bitcast(seed, kU32), kU64);
    return {SliceAxis(words, 0, 0, 1) | ShiftLeft(SliceAxis(words, 0, 1, 2), 32),
            builder.Scalar(kU64, 0, {2})};
  }
  // One block of Philox, under a fixed key, scrambles the seed.
  const Source scrambler(RngAlgorithm::kPhilox, builder.Scalar(kU64, 0x02461e293ec8f720, {1}),
                         Bitcast(Convert(seed, kI64), kU64));
  const Value mixed = scrambler.Bits(kU64, {2});
  return {SliceAxis(mixed, 0, 0, 1), PadAxis(SliceAxis(mixed, 0, 1, 2), 0, 0, 1, 0)};
}

// The node's seed attributes are not used: a module has no state to carry from run to run.
Source Fresh(Lowering& op) { return Source(op.builder()); }

template <int kSeed = 1>
Source Seeded(Lowering& op) {
  const auto [key, counter] = SeedState(op, kSeed);
  return {AutomaticAlgorithm(op), key, counter};
}

// From inputs 1 to 3: key, counter and algorithm.
Source Keyed(Lowering& op) {
  const RngAlgorithm algorithm = NamedAlgorithm(op, 3);
  Require(op.input(1).dims() == Dims{1}, "the key has shape {}, but needs [1]", op.shape(1));
  return {algorithm, op.input(1), CounterIn(op.input(2), algorithm)};
}

// Sets aside `draws` (a uint64 scalar) from the generator in the variable that is input 0, for the
// algorithm that input 1 names. The variable holds the counter, then the key.
Source Reserve(Lowering& op, Value draws) {
  constexpr int kStepsForEachDraw = 256;
  const RngAlgorithm algorithm = NamedAlgorithm(op, 1);
  const int64_t words = CounterWords(algorithm);
  const Value stored = op.Read(0);
  Require(stored.type() == kI64 && stored.rank() == 1 && stored.size() > words,
          "the generator's state is {}{}, but must be a vector of at least {} int64s",
          stored.type(), stored.shape(), words + 1);
  const Value state = Bitcast(stored, kU64);
  const Source source(algorithm, SliceAxis(state, 0, words, words + 1),
                      CounterIn(state, algorithm));
  const Value next = SliceAxis(source.After(draws * kStepsForEachDraw).counter(), 0, 0, words);
  op.Write(0, Concat({Bitcast(next, kI64), SliceAxis(stored, 0, words, stored.size())}, 0));
  return source;
}

Source Stored(Lowering& op) {
  return Reserve(op, op.builder().Scalar(kU64, Product(op.output_dims())));
}

Results LowerSkip(Lowering& op) {
  op.RequireScalar(2);
  const Value before = op.Read(0);
  Reserve(op, Bitcast(op.input(2), kU64));
  if (op.num_outputs() == 0) return {};
  return PadAxis(before, 0, 0, 0, op.output_dims()[0] - before.size());
}

Shapes KeyCounterShapes(Op& op) {
  Merge(op.shape(0), Dims{2});
  Shapes shapes = {Dims{1}, Dims{2}, Shape::Scalar()};
  shapes.resize(op.num_outputs());
  return shapes;
}

Results LowerKeyCounter(Lowering& op) {
  const auto [key, counter] = SeedState(op, 0);
  Results results = {key, counter, AutomaticId(op)};
  results.resize(op.num_outputs());
  return results;
}

Results LowerBitGenerator(Lowering& op) {
  const RngAlgorithm algorithm = NamedAlgorithm(op, 0);
  const Value state = op.input(1);
  Require(state.size() == 2 || (state.size() == 3 && algorithm != RngAlgorithm::kThreeFry),
          "a state of {} words does not suit the algorithm", state.size());
  const DType type = op.output_type(1);
  const auto [next, bits] =
      RngBits(algorithm, state, UnsignedType(BitWidth(type)), op.output_dims(1));
  return {next, Bitcast(bits, type)};
}

// ---- Distributions.

template <Value (Source::*kDraw)(DType, Ints) const>
Value Plain(Lowering& op, const Source& source) {
  return (source.*kDraw)(op.output_type(), op.output_dims());
}
constexpr auto kBits = Plain<&Source::Bits>;
constexpr auto kUniform = Plain<&Source::Uniform>;
constexpr auto kNormal = Plain<&Source::Normal>;
constexpr auto kTruncated = Plain<&Source::TruncatedNormal>;

// The last two inputs are the bounds.
Value Between(Lowering& op, const Source& source) {
  op.RequireScalar(-2);
  op.RequireScalar(-1);
  const Value low = op.input(-2);
  const Value high = op.input(-1);
  if (Product(op.output_dims()) == 0) return BroadcastTo(low, op.output_dims());
  const Tensor* ordered = Evaluate(Lt(low, high));
  Require(ordered == nullptr || ordered->Int() != 0, "minval must be less than maxval");
  return source.Between(low, high, op.output_dims());
}

// The last four inputs are the mean, the deviation and the bounds. With a seed they broadcast
// against the result; without one they go with its first axis.
Value Parameterized(Lowering& op, const Source& source) {
  const Dims& dims = op.output_dims();
  const auto parameter = [&](int input) {
    Value value = op.input(input);
    if (op.num_inputs() == 5 && value.rank() == 1 && !dims.empty()) {
      value = Reshape(value, Resized(Dims(dims.size(), 1), 0, value.size()));
    }
    if (BroadcastShapes(value.shape(), dims) != dims) {
      Fail("{} has shape {}, which does not fit {}", op.InputName(input), op.shape(input), dims);
    }
    return value;
  };
  return DrawBounded(source, {parameter(-4), parameter(-3), parameter(-2), parameter(-1)}, dims);
}

Shapes MultinomialShape(Op& op) {
  const Shape logits = op.shape(0, 2);
  Require(logits.dim(1) != 0, "there are no classes to draw from");
  op.RequireScalar(1);
  return Dims{logits.dim(0), KnownSize(op, 1)};
}

// Looks uniform draws up in the running sums of the weights. Only finite logits have weight.
Value Multinomial(Lowering& op, const Source& source) {
  const DType type = op.target() == Target::kTpu ? kF32 : kF64;
  const Value given = Convert(op.input(0), type);
  const Value logits = Select(IsFinite(given), given, Lowest(op.builder(), type));
  const Value top = InsertAxis(Reduce(logits, Combiner::kMax, {1}), 1);
  const Value weights = Select(IsFinite(given), Exp(logits - top), 0);
  const int64_t classes = logits.dim(1);
  const Window so_far = {{}, {.size = classes, .pad_low = classes - 1}};
  // XLA may round each sum differently, which must not give a chance to a class without weight.
  const Value sums =
      ReduceWindow(Select(Gt(weights, 0), ReduceWindow(weights, Combiner::kAdd, so_far), 0),
                   Combiner::kMax, so_far);
  const Value draws =
      source.Uniform(type, op.output_dims()) * SliceAxis(sums, 1, classes - 1, classes);
  return Convert(SearchSorted(sums, draws, Side::kAfter), op.output_type());
}

Value Shuffled(Lowering& op, const Source& source) {
  const Value x = op.input(0);
  return x.size() <= 1 ? x : Take(x, source.Permutation(x.dim(0)));
}

// Rounds up with the probability of the fraction. The result saturates, and NaN gives zero.
Value StochasticCast(Lowering& op, const Source& source) {
  const Value x = Widen(op.input(0));
  const Value whole = Floor(x);
  const Value up = Lt(source.Uniform(x.type(), x.dims()), x - whole);
  return Convert(whole + Convert(up, x.type()), op.output_type());
}

// ---- Rows.

using Distribution = Value (*)(Lowering&, const Source&);

template <Source (*kSource)(Lowering&), Distribution kDraw>
Results Draw(Lowering& op) {
  return kDraw(op, kSource(op));
}

template <Distribution kDraw>
constexpr OpSpec FreshOp(std::string_view name, Tier tier = kFallback) {
  return {.name = name,
          .tier = tier,
          .constant_inputs = {0},
          .traits = kRandom,
          .shape = ShapeFromInput<0>,
          .lower = Draw<Fresh, kDraw>};
}

template <Distribution kDraw>
constexpr OpSpec SeededOp(std::string_view name) {
  return {.name = name,
          .tier = kFallback,
          .constant_inputs = {0},
          .shape = ShapeFromInput<0>,
          .lower = Draw<Seeded, kDraw>};
}

template <Distribution kDraw>
constexpr OpSpec KeyedOp(std::string_view name) {
  return {.name = name,
          .tier = kFallback,
          .constant_inputs = {0, 3},
          .shape = ShapeFromInput<0>,
          .lower = Draw<Keyed, kDraw>};
}

template <Distribution kDraw>
constexpr OpSpec StoredOp(std::string_view name, TypeSet types) {
  return {.name = name,
          .tier = kFallback,
          .types = types,
          .constant_inputs = {1, 2},
          .traits = kReadsResource | kWritesResource,
          .shape = ShapeFromInput<2>,
          .lower = Draw<Stored, kDraw>};
}

constexpr TypeSet kWords = {kI32, kI64, kU32, kU64};

constexpr OpSpec kOps[] = {
    FreshOp<kUniform>("RandomUniform", kPreferred),
    FreshOp<Between>("RandomUniformInt"),
    FreshOp<kNormal>("RandomStandardNormal", kPreferred),
    FreshOp<kTruncated>("TruncatedNormal"),
    FreshOp<Parameterized>("ParameterizedTruncatedNormal"),
    {.name = "Multinomial",
     .tier = kFallback,
     .constant_inputs = {1},
     .traits = kRandom,
     .shape = MultinomialShape,
     .lower = Draw<Fresh, Multinomial>},
    {.name = "RandomShuffle",
     .tier = kFallback,
     .traits = kRandom,
     .shape = SameAsInput<0>,
     .lower = Draw<Fresh, Shuffled>},

    SeededOp<kUniform>("StatelessRandomUniform"),
    SeededOp<Between>("StatelessRandomUniformInt"),
    SeededOp<kBits>("StatelessRandomUniformFullInt"),
    SeededOp<kNormal>("StatelessRandomNormal"),
    SeededOp<kTruncated>("StatelessTruncatedNormal"),
    SeededOp<Parameterized>("StatelessParameterizedTruncatedNormal"),
    {.name = "StatelessMultinomial",
     .tier = kFallback,
     .constant_inputs = {1},
     .shape = MultinomialShape,
     .lower = Draw<Seeded<2>, Multinomial>},

    KeyedOp<kUniform>("StatelessRandomUniformV2"),
    KeyedOp<Between>("StatelessRandomUniformIntV2"),
    KeyedOp<kBits>("StatelessRandomUniformFullIntV2"),
    KeyedOp<kNormal>("StatelessRandomNormalV2"),
    KeyedOp<kTruncated>("StatelessTruncatedNormalV2"),
    {.name = "StatelessShuffle",
     .tier = kFallback,
     .constant_inputs = {3},
     .shape = SameAsInput<0>,
     .lower = Draw<Keyed, Shuffled>},
    {.name = "StochasticCastToInt",
     .tier = kFallback,
     .constant_inputs = {3},
     .shape = SameAsInput<0>,
     .lower = Draw<Keyed, StochasticCast>},

    StoredOp<kUniform>("StatefulUniform", kFloats),
    StoredOp<Between>("StatefulUniformInt", kWords),
    StoredOp<kBits>("StatefulUniformFullInt", kWords),
    StoredOp<kNormal>("StatefulStandardNormalV2", kFloats),
    StoredOp<kTruncated>("StatefulTruncatedNormal", kFloats),
    {.name = "RngSkip",
     .tier = kFallback,
     .constant_inputs = {1},
     .traits = kReadsResource | kWritesResource,
     .shape = ScalarOutputs,
     .lower = LowerSkip},
    {.name = "RngReadAndSkip",
     .tier = kFallback,
     .constant_inputs = {1},
     .traits = kReadsResource | kWritesResource,
     .shape = [](Op& /*op*/) -> Shapes { return Dims{3}; },
     .lower = LowerSkip},

    {.name = "StatelessRandomGetAlg",
     .tier = kFallback,
     .shape = ScalarOutputs,
     .lower = [](Lowering& op) -> Results { return AutomaticId(op); }},
    {.name = "StatelessRandomGetKeyCounter",
     .tier = kFallback,
     .shape = KeyCounterShapes,
     .lower = LowerKeyCounter},
    {.name = "StatelessRandomGetKeyCounterAlg",
     .tier = kFallback,
     .shape = KeyCounterShapes,
     .lower = LowerKeyCounter},
    {.name = "XlaRngBitGenerator",
     .tier = kFallback,
     .constant_inputs = {0, 2},
     .shape = [](Op& op) -> Shapes { return {op.shape(1, 1), op.known_shape(2)}; },
     .lower = LowerBitGenerator},
};

}  // namespace

OpFamily RandomOps() { return kOps; }

}  // namespace trestle::ops
