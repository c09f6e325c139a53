// The regularized incomplete gamma and beta functions.
//
// Each is a power and an exponential times a continued fraction 1 / (b0 + a1 / (b1 + a2 / ...)).
// Steed's method turns that into a sum, with D0 = term0 = 1 / b0:
//
//   D(n) = 1 / (b(n) + a(n) D(n - 1)),   term(n) = term(n - 1) * -a(n) D(n - 1) D(n).
#include <cmath>
#include <string_view>

#include "absl/functional/function_ref.h"
#include "ops/math/pointwise.h"
#include "ops/math/special.h"

namespace trestle::ops {
namespace {

using enum Width;

// The terms needed grow with the square root of the parameters, so this covers those up to 1e8.
constexpr int kMaxTerms = 100'000;

// A quantity and its derivative by a parameter. Without `slope`, the derivative is not computed.
struct Sloped {
  Value value;
  Value slope;
};

Sloped Plus(const Sloped& a, const Sloped& b) {
  return {a.value + b.value, a.slope ? a.slope + b.slope : Value()};
}
Sloped Times(const Sloped& a, const Sloped& b) {
  return {a.value * b.value, a.slope ? a.slope * b.value + a.value * b.slope : Value()};
}
Sloped Inverse(const Sloped& a) {
  const Value inverse = 1 / a.value;
  return {inverse, a.slope ? -a.slope * Square(inverse) : Value()};
}

// D(n), and term(n) / term(n - 1).
struct Step {
  Sloped d;
  Sloped ratio;
};

// Adds terms until they are negligible in every element. A NaN does not hold the others up.
Sloped SumOfTerms(const Sloped& first, absl::FunctionRef<Step(Value n, const Sloped& d)> next) {
  enum Slot : uint8_t { kCount, kD, kTerm, kSum, kToSlope = 3 };
  const bool sloped = static_cast<bool>(first.slope);
  const auto read = [&](ValueSpan state, int slot) {
    return Sloped{state[slot], sloped ? state[slot + kToSlope] : Value()};
  };
  const auto write = [&](Value n, const Sloped& d, const Sloped& term, const Sloped& sum) {
    Values state = {n, d.value, term.value, sum.value};
    if (sloped) state.insert(state.end(), {d.slope, term.slope, sum.slope});
    return state;
  };
  const double epsilon = std::ldexp(1, -FormatOf(first.value.type()).mantissa_bits - 1);

  const Values last = While(
      write(ScalarLike(first.value, 1), first, first, first),
      [&](ValueSpan state) {
        const Sloped term = read(state, kTerm);
        const Sloped sum = read(state, kSum);
        Value matters = Gt(Abs(term.value), epsilon * Abs(sum.value));
        if (sloped) matters = matters | Gt(Abs(term.slope), epsilon * Abs(sum.slope));
        return Lt(state[kCount], kMaxTerms) &
               Reduce(matters, Combiner::kOr, Sequence(0, matters.rank()));
      },
      [&](ValueSpan state) {
        const Step step = next(state[kCount], read(state, kD));
        const Sloped term = Times(read(state, kTerm), step.ratio);
        return write(state[kCount] + 1, step.d, term, Plus(read(state, kSum), term));
      });
  return read(last, kSum);
}

// ---- Gamma.

// Of the integrals of t^(a - 1) e^-t below and above x, the one that converges quickly.
struct GammaTail {
  Value upper;   // Whether it is the one above x.
  Sloped ratio;  // The integral over x^a e^-x, with its derivative by a if that was asked for.
};

// Above x, b(n) = x - a + 2n + 1 and a(n) = n (a - n). Below, the power series has the ratio
// x / (a + n), which is x D(n) for b(n) = a + n and a(n) = 0, so one loop serves both.
GammaTail TailOf(Value a, Value x, bool sloped) {
  const Value upper = Gt(x, 1) & Gt(x, a);
  const Value zero = ScalarLike(x, 0);
  const auto choose = [&](const Sloped& above, const Sloped& below) {
    return Sloped{Select(upper, above.value, below.value),
                  sloped ? Select(upper, above.slope, below.slope) : Value()};
  };
  const auto with_slope = [&](Value value, Value slope) {
    return Sloped{value, sloped ? slope : Value()};
  };
  const Value valid_a = Select(Gt(a, 0) & Ge(x, 0), a, kNan);
  const Sloped b0 = choose({x - valid_a + 1, ScalarLike(x, -1)}, {valid_a, ScalarLike(x, 1)});
  return {upper, SumOfTerms(Inverse(b0), [&](Value n, const Sloped& d) {
            const Sloped b = {b0.value + Select(upper, 2 * n, n), b0.slope};
            const Sloped carried = choose(Times(with_slope(n * (a - n), n), d), {zero, zero});
            const Sloped next = Inverse(Plus(b, carried));
            const Sloped factor = choose(Times(carried, {ScalarLike(x, -1), zero}), {x, zero});
            return Step{next, Times(factor, next)};
          })};
}

// x^a e^-x / Gamma(a).
Value GammaScale(Value a, Value x) {
  return Select(Eq(x, kInfinity), 0, Exp(a * Log(x) - x - Lgamma(a)));
}

template <bool kUpper>
Value RegularizedGamma(Value a, Value x) {
  const GammaTail tail = TailOf(a, x, false);
  const Value share = GammaScale(a, x) * tail.ratio.value;
  return kUpper ? Select(tail.upper, share, 1 - share) : Select(tail.upper, 1 - share, share);
}

Value Igamma(Value a, Value x) { return Select(Eq(x, 0), 0, RegularizedGamma<false>(a, x)); }

// The derivative of Igamma by a, over GammaScale.
Value RelativeSlope(Value a, Value x) {
  const GammaTail tail = TailOf(a, x, true);
  const Value slope = tail.ratio.slope + tail.ratio.value * (Log(x) - Digamma(a));
  return Select(Eq(x, 0) | (Eq(x, kInfinity) & Gt(a, 0)), 0, Select(tail.upper, -slope, slope));
}

Value IgammaGradA(Value a, Value x) {
  return Select(Eq(x, 0), 0, GammaScale(a, x) * RelativeSlope(a, x));
}

// How a sample moves with a, at a fixed quantile: minus IgammaGradA over the density.
Value RandomGammaGrad(Value a, Value x) {
  const Value slope = RelativeSlope(a, x);
  return Select(Eq(slope, 0), 0, -x * slope);
}

// ---- Beta.

Value Betainc(Value given_a, Value given_b, Value given_x) {
  // The fraction converges quickly left of the mean, and I(a, b, x) = 1 - I(b, a, 1 - x).
  const Value inside = Gt(given_a, 0) & Gt(given_b, 0) & Gt(given_x, 0) & Lt(given_x, 1);
  const Value total = given_a + given_b;
  const Value mirror = Gt(given_x, (given_a + 1) / (total + 2));
  const Value a = Select(mirror, given_b, given_a);
  const Value b = Select(mirror, given_a, given_b);
  const Value x = Select(inside, Select(mirror, 1 - given_x, given_x), kNan);

  // Every b(n) is 1, and a(n) has one form for odd n = 2m + 1 and another for even n = 2m.
  const Sloped fraction = SumOfTerms({FullLike(x, 1)}, [&](Value n, const Sloped& d) {
    const Value m = Floor(0.5 * n);
    const Value numerator = Select(Eq(n, 2 * m), m * (b - m), -(a + m) * (total + m));
    const Value carried = numerator * x / ((a + (n - 1)) * (a + n)) * d.value;
    const Value next = 1 / (1 + carried);
    return Step{{next}, {-carried * next}};
  });

  const Value log_beta = Lgamma(given_a) + Lgamma(given_b) - Lgamma(total);
  const Value log_scale = given_a * Log(given_x) + given_b * Log1p(-given_x) - log_beta;
  const Value share = Exp(log_scale) * fraction.value / a;
  const Value at_end = (Eq(given_x, 0) | Eq(given_x, 1)) & Not(Le(given_a, 0) | Le(given_b, 0));
  return Select(inside, Select(mirror, 1 - share, share), Select(at_end, given_x, kNan));
}

template <auto kFormula>
constexpr OpSpec Iterated(std::string_view name, ShapeRule shape = BroadcastOfInputs) {
  return {.name = name, .tier = kFallback, .shape = shape, .lower = ApplyFormula<kFormula, kWide>};
}

constexpr OpSpec kOps[] = {
    Iterated<Igamma>("Igamma"),
    Iterated<RegularizedGamma<true>>("Igammac"),
    Iterated<IgammaGradA>("IgammaGradA"),
    Iterated<RandomGammaGrad>("RandomGammaGrad"),
    Iterated<Betainc>("Betainc", SameAsNonScalarInputs),
};

}  // namespace

OpFamily IncompleteOps() { return kOps; }

}  // namespace trestle::ops
