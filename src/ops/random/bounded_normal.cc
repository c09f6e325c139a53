#include "ops/random/bounded_normal.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "ops/array/indexing.h"
#include "ops/math/pointwise.h"
#include "ops/math/special.h"
#include "ops/prelude.h"

namespace trestle::ops {
namespace {

// The quantile `share` of the standard normal distribution, cut to [low, high].
Value Quantile(Value share, Value low, Value high) {
  // Only the lower tail's probabilities keep their precision, so the upper one is mirrored.
  const Value mirrored = Gt(low + high, 0);
  const Value far = Select(mirrored, -high, low);
  const Value near = Select(mirrored, -low, high);
  const auto below = [](Value z) { return 0.5 * Erfc(z / -std::numbers::sqrt2); };
  const Value top = below(near);
  const Value exact = Ndtri(top - share * (top - below(far)));
  // Where those underflow, the tail beyond z is proportional to exp(-z^2 / 2) / z.
  const Value beyond_far = Exp((near - far) * (near + far) / 2) * (near / far);
  const Value square = near * near - 2 * Log1p(share * (beyond_far - 1));
  const Value remote = -Sqrt(square - Log(square / (near * near)));
  const Value z = Select(Lt(near, share.type() == kF64 ? -36 : -11), remote, exact);
  return Select(mirrored, -z, z);
}

Value DrawByQuantile(const Source& source, const BoundedNormal& normal, Ints dims) {
  const Value mean = Widen(normal.mean);
  const Value deviation = Widen(normal.deviation);
  const Value low = Widen(normal.low);
  const Value high = Widen(normal.high);
  // Half a step keeps the share from 0, whose quantile may be infinite.
  const double half_step = std::ldexp(0.5, -FormatOf(mean.type()).mantissa_bits);
  const Value z = Quantile(Max(source.Uniform(mean.type(), dims), half_step),
                           (low - mean) / deviation, (high - mean) / deviation);
  return Convert(Min(Max(mean + deviation * z, low), high), normal.mean.type());
}

// A candidate for each of the next `count` draws of the stream, and whether it is accepted; a
// candidate that takes two draws stands at the later one. The parameters are scalars, and choose
// among a normal, a uniform and an exponential proposal (Robert, 1995).
std::pair<Value, Value> Propose(const Source& source, const BoundedNormal& normal, int64_t count) {
  constexpr double kWideEnoughForNormal = 1.3;
  const DType type = normal.mean.type();
  const Value mirrored = Eq(normal.low, -kInfinity) | Lt(normal.high, normal.mean);
  const Value scale = Select(mirrored, -normal.deviation, normal.deviation);
  const Value low = (Select(mirrored, normal.high, normal.low) - normal.mean) / scale;
  const Value high = (Select(mirrored, normal.low, normal.high) - normal.mean) / scale;
  const Value root = Sqrt(low * low + 4);
  const Value is_wide = (Lt(low, -kWideEnoughForNormal) & Ge(high, 0)) |
                        (Gt(high, kWideEnoughForNormal) & Le(low, 0));
  const Value is_narrow = Lt(high - low, 2 * Exp(0.5 + low * (low - root) / 4) / (low + root));

  const Value place = normal.mean.builder().Iota(kI32, {count}, 0);
  const Value uniform = source.Uniform(type, {count});
  const auto earlier = [&](int64_t by) { return PadAxis(uniform, 0, 0, by, -by); };
  const auto ends_pair = [&](int64_t by) { return Ne(place & by, 0); };

  const Value bell = source.Normal(type, {count});
  const Value bell_fits = Ge(bell, low) & Le(bell, high);
  const int block = FloatsInBlock(type);
  const Value flat = earlier(block) * (high - low) + low;
  const Value flat_fits =
      ends_pair(block) & Le(uniform, Exp((Square(Max(low, 0)) - Square(flat)) / 2));
  const Value rate = (low + root) / 2;
  const Value tail = low - Log(earlier(1)) / rate;
  const Value tail_fits =
      ends_pair(1) & Le(uniform, Exp(-Square(rate - tail) / 2)) & Lt(tail, high);
  return {Select(is_wide, bell, Select(is_narrow, flat, tail)) * scale + normal.mean,
          Select(is_wide, bell_fits, Select(is_narrow, flat_fits, tail_fits))};
}

// Fills a column of [rows, columns] for each set of parameters, which are vectors. Each column
// starts at the block after the last that the one before it used.
Value DrawByRejection(const Source& source, const BoundedNormal& normal, int64_t rows) {
  constexpr int64_t kMostCandidates = 4096;
  constexpr int kPatience = 200;  // Rounds without a draw, after which the column is left NaN.
  Builder& builder = normal.mean.builder();
  const DType type = normal.mean.type();
  const int64_t columns = normal.mean.size();
  const int block = FloatsInBlock(type);
  const int64_t count = 8 * CeilDiv(std::min(rows, kMostCandidates / 2), 4);
  enum Part : uint8_t { kColumn, kFilled, kIdleRounds, kBlocksUsed, kDraws };
  const auto round = [&](ValueSpan state) -> Values {
    const auto own = [&](Value parameter) { return Take(parameter, state[kColumn]); };
    const auto [candidates, accepted] = Propose(
        source.After(state[kBlocksUsed]),
        {own(normal.mean), own(normal.deviation), own(normal.low), own(normal.high)}, count);
    const Value filled = state[kFilled] + ReduceWindow(Convert(accepted, kI64), Combiner::kAdd,
                                                       {{.size = count, .pad_low = count - 1}});
    const Value total = Reduce(filled, Combiner::kMax, {0});
    const Value idle = Select(Eq(total, state[kFilled]), state[kIdleRounds] + 1, 0);
    const Value moves_on = Ge(total, rows) | Gt(idle, kPatience);
    const Value too_early = Reduce(Convert(Lt(filled, rows), kU64), Combiner::kAdd, {0});
    const Value places = Select(accepted, (filled - 1) * columns + state[kColumn], -1);
    return {state[kColumn] + Convert(moves_on, kI64), Select(moves_on, 0, total),
            Select(moves_on, 0, idle),
            state[kBlocksUsed] + Min(too_early / block + 1, count / block),
            Put(state[kDraws], places, candidates)};
  };
  const Value zero = builder.Scalar(kI64, 0);
  return While(
      {zero, zero, zero, builder.Scalar(kU64, 0), builder.Scalar(type, kNan, {rows * columns})},
      [&](ValueSpan state) { return Lt(state[kColumn], columns); }, round)[kDraws];
}

}  // namespace

Value DrawBounded(const Source& source, const BoundedNormal& normal, Ints dims) {
  if (!source.is_philox() || Product(dims) == 0) return DrawByQuantile(source, normal, dims);
  const Ints batch = dims.last(std::max(
      {normal.mean.rank(), normal.deviation.rank(), normal.low.rank(), normal.high.rank()}));
  const auto flat = [&](Value x) { return Reshape(BroadcastTo(x, batch), {Product(batch)}); };
  const BoundedNormal columns = {flat(normal.mean), flat(normal.deviation), flat(normal.low),
                                 flat(normal.high)};
  return Reshape(DrawByRejection(source, columns, Product(dims) / Product(batch)), dims);
}

}  // namespace trestle::ops
