#include "ops/random/source.h"

#include <bit>
#include <cmath>
#include <numbers>
#include <utility>

#include "ops/array/indexing.h"
#include "ops/math/special.h"
#include "ops/math/widen.h"
#include "ops/prelude.h"

namespace trestle::ops {
namespace {

constexpr double kTruncation = 2;

// Philox gives blocks of four 32-bit words. A double takes two words, and any other float one.
constexpr int kBlockWords = 4;
int WordsFor(DType type) { return kBlockWords / FloatsInBlock(type); }

Value Element(Value vector, int64_t i) { return Reshape(SliceAxis(vector, 0, i, i + 1), {}); }
Value Column(Value matrix, int64_t i) { return SliceAxis(matrix, 1, i, i + 1); }

Value First(Value draws, Ints dims) {
  return Reshape(SliceAxis(Reshape(draws, {draws.size()}), 0, 0, Product(dims)), dims);
}

// The low and the high word of a 128-bit sum.
std::pair<Value, Value> WideSum(Value low, Value high, Value steps) {
  const Value sum = low + steps;
  return {sum, high + Convert(Lt(sum, steps), kU64)};
}

// The low bits of the words become the mantissa of a float in [1, 2).
Value UnitFloats(Value words, DType type) {
  Value bits = Reshape(words, {words.size() / WordsFor(type), WordsFor(type)});
  if (type == kF64) {
    bits = ShiftLeft(Convert(Column(bits, 0), kU64), 32) | Convert(Column(bits, 1), kU64);
  }
  const FloatFormat& format = FormatOf(type);
  const int64_t unit = int64_t{1} << format.mantissa_bits;
  bits = (bits & (unit - 1)) | (format.bias * unit);
  return Bitcast(Convert(bits, UnsignedType(BitWidth(type))), type) - 1;
}

// Box and Muller's transform, from pairs of uniform draws to pairs of normal ones. The angle is
// scaled in `angle_type`.
Value NormalPairs(Value uniform, DType angle_type) {
  const Value pairs = Reshape(uniform, {uniform.size() / 2, 2});
  const Value radius = Sqrt(-2 * Log(Max(Column(pairs, 0), 1e-7)));
  const Value angle =
      Convert(Convert(Column(pairs, 1), angle_type) * (2 * std::numbers::pi), uniform.type());
  return Concat({Sin(angle) * radius, Cos(angle) * radius}, 1);
}

// Philox4x32-10 (Salmon and others, 2011) for a column of counters; a row of words for each.
// XLA's own instruction serves only consecutive counters.
Value PhiloxBlocks(Value key, Value low, Value high) {
  const auto lower = [](Value x) { return Convert(x, kU32); };
  const auto upper = [](Value x) { return Convert(ShiftRightLogical(x, 32), kU32); };
  const auto round = [&](Value /*number*/, ValueSpan state) -> Values {
    const Value a = Convert(state[0], kU64) * 0xD2511F53;
    const Value b = Convert(state[2], kU64) * 0xCD9E8D57;
    return {upper(b) ^ state[1] ^ state[4], lower(b),
            upper(a) ^ state[3] ^ state[5], lower(a),
            state[4] + 0x9E3779B9,          state[5] + 0xBB67AE85};
  };
  const Values state =
      For(10, {lower(low), upper(low), lower(high), upper(high), lower(key), upper(key)}, round);
  return Concat(ValueSpan(state).first(kBlockWords), 1);
}

}  // namespace

Source Source::After(Value blocks) const {
  const auto [low, high] =
      WideSum(SliceAxis(counter_, 0, 0, 1), SliceAxis(counter_, 0, 1, 2), blocks);
  return {algorithm_, key_, Concat({low, high}, 0)};
}

Value Source::Bits(DType type, Ints dims) const {
  const int64_t count = Product(dims);
  if (count == 0) return builder_->Scalar(type, 0, dims);
  // The other algorithms have room for one word of the counter, so the second goes into the key.
  const Value state =
      is_philox() ? Concat({key_, counter_}, 0)
                  : Concat({key_ ^ SliceAxis(counter_, 0, 1, 2), SliceAxis(counter_, 0, 0, 1)}, 0);
  const Value bits = RngBits(algorithm_, state, UnsignedType(BitWidth(type)), {count}).second;
  return Reshape(Bitcast(bits, type), dims);
}

Value Source::Between(Value low, Value high, Ints dims) const {
  if (!key_) return RngUniform(low, high, dims);
  const DType type = UnsignedType(BitWidth(low.type()));
  const Value start = Bitcast(low, type);
  return Bitcast(start + Bits(type, dims) % (Bitcast(high, type) - start), low.type());
}

Value Source::Uniform(DType type, Ints dims) const {
  if (key_) {
    return Reshape(UnitFloats(Bits(kU32, {MultiplySizes(Product(dims), WordsFor(type))}), type),
                   dims);
  }
  const DType wide = WideType(type);
  const Value draws = RngUniform(builder_->Scalar(wide, 0), builder_->Scalar(wide, 1), dims);
  if (wide == type) return draws;
  // Rounding to the nearest narrow float could give 1.
  const double steps = std::ldexp(1, FormatOf(type).mantissa_bits);
  return Convert(Floor(draws * steps) / steps, type);
}

Value Source::Normal(DType type, Ints dims) const {
  const DType wide = WideType(type);
  if (!key_) {
    return Convert(RngNormal(builder_->Scalar(wide, 0), builder_->Scalar(wide, 1), dims), type);
  }
  const Value uniform = Uniform(wide, {CeilDiv(Product(dims), 2), 2});
  const DType angle_type = is_philox() ? kF64 : wide;
  return Convert(First(NormalPairs(uniform, angle_type), dims), type);
}

Value Source::TruncatedNormal(DType type, Ints dims) const {
  const DType wide = WideType(type);
  if (is_philox() && Product(dims) > 0) {
    return Convert(First(TruncatedByRejection(wide, Product(dims)), dims), type);
  }
  const double mass = std::erf(kTruncation / std::numbers::sqrt2);
  const Value draws = std::numbers::sqrt2 * ErfInv((2 * Uniform(wide, dims) - 1) * mass);
  return Convert(Clamp(-kTruncation, draws, kTruncation), type);
}

// The results come in groups of as many as one block gives. Each group has its own stretch of the
// stream, and keeps the first normal draws from it that are in range.
Value Source::TruncatedByRejection(DType type, int64_t count) const {
  constexpr int kWordsReservedForEach = 256;
  const int width = FloatsInBlock(type);
  const Dims groups = {CeilDiv(count, width), width};
  const Value starts =
      builder_->Iota(kU64, {groups[0], 1}, 0) * (width * kWordsReservedForEach / kBlockWords);
  const auto unfinished = [&](ValueSpan state) {
    return Reduce(Lt(state[1], width), Combiner::kOr, {0, 1});
  };
  const auto try_next_block = [&](ValueSpan state) -> Values {
    const auto [low, high] = WideSum(Element(counter_, 0), Element(counter_, 1), state[0]);
    const Value uniform = UnitFloats(PhiloxBlocks(Element(key_, 0), low, high), type);
    const Value candidates = Reshape(NormalPairs(uniform, kF64), groups);
    Value kept = state[1];
    Value results = state[2];
    for (int i = 0; i < width; ++i) {
      const Value candidate = Column(candidates, i);
      results = Select(Eq(builder_->Iota(kI32, groups, 1), kept), candidate, results);
      kept = kept + Convert(Lt(Abs(candidate), kTruncation), kI32);
    }
    return {state[0] + 1, kept, results};
  };
  return While(
      {starts, builder_->Scalar(kI32, 0, starts.dims()), builder_->Scalar(type, 0, groups)},
      unfinished, try_next_block)[2];
}

Value Source::Permutation(int64_t count) const {
  Require(IndexType(count) == kI32, Cause::kLimit, "{} rows are too many to shuffle", count);
  Value order = builder_->Iota(kI32, {count}, 0);
  if (count < 2) return order;
  if (is_philox()) {
    // Fisher and Yates's shuffle: each place in turn swaps with itself or a later one.
    const Value places = builder_->Iota(kU32, {count}, 0);
    const Value partners = Convert(places + Bits(kU32, {count}) % (count - places), kI32);
    const auto swap = [&](Value place, ValueSpan state) -> Values {
      const Value partner = Reshape(DynamicSliceAxis(partners, 0, place, 1), {});
      const Value own = DynamicSliceAxis(state[0], 0, place, 1);
      const Value other = DynamicSliceAxis(state[0], 0, partner, 1);
      return {DynamicUpdateAxis(DynamicUpdateAxis(state[0], own, 0, partner), other, 0, place)};
    };
    return For(count - 1, {order}, swap)[0];
  }
  // Sorts by random keys, often enough that two rows are unlikely to tie every time.
  const int64_t rounds = CeilDiv(3 * std::bit_width<uint64_t>(count), 31);
  const Value keys = Between(builder_->Scalar(kI32, 0), Highest(*builder_, kI32), {rounds, count});
  const ComputationId by_key = builder_->ScalarFunction(
      {kI32, kI32, kI32, kI32}, [](ValueSpan pair) { return Values{Lt(pair[0], pair[1])}; });
  for (int64_t round = 0; round < rounds; ++round) {
    order = Sort({RemoveAxis(SliceAxis(keys, 0, round, round + 1), 0), order}, 0, by_key)[1];
  }
  return order;
}

}  // namespace trestle::ops
