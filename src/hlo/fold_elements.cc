// Integers are computed in 64 bits and floats in double. Storing the result wraps or rounds it.
#include "hlo/fold_elements.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <compare>
#include <complex>
#include <limits>

#include "trestle/base/error.h"

namespace trestle::hlo {
namespace {

using enum Opcode;
using ComplexNumber = std::complex<double>;

[[noreturn]] void Unhandled(Opcode opcode) {
  Fail(Cause::kInternal, "the evaluator lacks a case of {}", InfoOf(opcode).name);
}

std::partial_ordering CompareIntegers(DType type, int64_t a, int64_t b) {
  return IsSigned(type) ? a <=> b : static_cast<uint64_t>(a) <=> static_cast<uint64_t>(b);
}

std::partial_ordering CompareElements(const Instruction& it, const Tensor& a, const Tensor& b,
                                      int64_t index) {
  if (IsComplex(a.type())) {
    return a.Complex(index) == b.Complex(index) ? std::partial_ordering::equivalent
                                                : std::partial_ordering::unordered;
  }
  if (!IsFloat(a.type())) return CompareIntegers(a.type(), a.Int(index), b.Int(index));
  if (static_cast<Order>(it.number) == Order::kPartial) return a.Float(index) <=> b.Float(index);
  const auto key = [](double value) {
    const auto bits = std::bit_cast<int64_t>(value);
    return bits < 0 ? bits ^ std::numeric_limits<int64_t>::max() : bits;
  };
  return key(a.Float(index)) <=> key(b.Float(index));
}

bool Holds(Opcode comparison, std::partial_ordering order) {
  switch (comparison) {
    case kEq:
      return std::is_eq(order);
    case kNe:
      return !std::is_eq(order);
    case kLt:
      return std::is_lt(order);
    case kLe:
      return std::is_lteq(order);
    case kGt:
      return std::is_gt(order);
    default:
      return std::is_gteq(order);
  }
}

uint64_t IntegerPower(DType type, int64_t base, int64_t exponent) {
  if (IsSigned(type) && exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t power = 1;
  auto square = static_cast<uint64_t>(base);
  for (auto rest = static_cast<uint64_t>(exponent); rest != 0; rest >>= 1, square *= square) {
    if ((rest & 1) != 0) power *= square;
  }
  return power;
}

uint64_t OnIntegers(Opcode opcode, DType type, int64_t a, int64_t b) {
  const auto x = static_cast<uint64_t>(a);
  const auto y = static_cast<uint64_t>(b);
  const uint64_t bits = type == DType::kBool ? 1 : BitWidth(type);
  const uint64_t top = x << (64 - bits);  // The element's own bits, at the top.
  switch (opcode) {
    case kAbs:
      return a < 0 ? -x : x;
    case kSign:
      return std::clamp<int64_t>(a, -1, 1);
    case kNegate:
      return -x;
    case kClz:
      return std::min<uint64_t>(std::countl_zero(top), bits);
    case kPopulationCount:
      return std::popcount(top);
    case kNot:
      return type == DType::kBool ? x ^ 1 : ~x;
    case kAdd:
      return type == DType::kBool ? x | y : x + y;
    case kSubtract:
      return x - y;
    case kMultiply:
      return x * y;
    case kDivide:
      if (b == 0) return ~uint64_t{0};
      if (!IsSigned(type)) return x / y;
      return b == -1 ? -x : a / b;
    case kRemainder:
      if (b == 0) return x;
      if (!IsSigned(type)) return x % y;
      return b == -1 ? 0 : a % b;
    case kPow:
      return IntegerPower(type, a, b);
    case kMax:
      return std::is_lt(CompareIntegers(type, a, b)) ? y : x;
    case kMin:
      return std::is_lt(CompareIntegers(type, a, b)) ? x : y;
    case kAnd:
      return x & y;
    case kOr:
      return x | y;
    case kXor:
      return x ^ y;
    case kShiftLeft:
      return y >= bits ? 0 : x << y;
    case kShiftRightLogical:
      return y >= bits ? 0 : top >> (64 - bits + y);
    case kShiftRightArithmetic:
      return static_cast<int64_t>(top) >> (64 - bits + std::min(y, bits - 1));
    default:
      Unhandled(opcode);
  }
}

// The formulas that real and complex numbers share.
template <typename T>
T OnInexact(Opcode opcode, T a, T b) {
  switch (opcode) {
    case kAbs:
      return std::abs(a);
    case kNegate:
      return -a;
    case kCos:
      return std::cos(a);
    case kExp:
      return std::exp(a);
    case kLog:
      return std::log(a);
    case kLogistic:
      return 1.0 / (1.0 + std::exp(-a));
    case kRsqrt:
      return 1.0 / std::sqrt(a);
    case kSin:
      return std::sin(a);
    case kSqrt:
      return std::sqrt(a);
    case kTan:
      return std::tan(a);
    case kTanh:
      return std::tanh(a);
    case kAdd:
      return a + b;
    case kSubtract:
      return a - b;
    case kMultiply:
      return a * b;
    case kDivide:
      return a / b;
    case kPow:
      return b == 0.0 ? 1.0 : std::pow(a, b);
    default:
      Unhandled(opcode);
  }
}

double OnFloats(Opcode opcode, double a, double b) {
  switch (opcode) {
    case kSign:
      return a == 0 || std::isnan(a) ? a : std::copysign(1.0, a);
    case kCeil:
      return std::ceil(a);
    case kFloor:
      return std::floor(a);
    case kRoundAway:
      return std::round(a);
    case kRoundEven:
      return std::nearbyint(a);
    case kErf:
      return std::erf(a);
    case kIsFinite:
      return std::isfinite(a) ? 1 : 0;
    case kExpm1:
      return std::expm1(a);
    case kLog1p:
      return std::log1p(a);
    case kRemainder:
      return std::fmod(a, b);
    case kAtan2:
      return std::atan2(a, b);
    case kMax:
      return std::isnan(a) || a > b || (a == b && std::signbit(b)) ? a : b;
    case kMin:
      return std::isnan(a) || a < b || (a == b && std::signbit(a)) ? a : b;
    default:
      return OnInexact(opcode, a, b);
  }
}

ComplexNumber OnComplexes(Opcode opcode, ComplexNumber a, ComplexNumber b) {
  constexpr ComplexNumber kI(0, 1);
  switch (opcode) {
    case kSign:
      return a == 0.0 ? a : a / std::abs(a);
    case kReal:
      return a.real();
    case kImag:
      return a.imag();
    // Near zero, these two forms lose no digits.
    case kExpm1:
      return std::abs(a) < 1 ? 2.0 * std::exp(a / 2.0) * std::sinh(a / 2.0) : std::exp(a) - 1.0;
    case kLog1p:
      return std::abs(a) < 0.5 ? 2.0 * std::atanh(a / (2.0 + a)) : std::log(1.0 + a);
    case kAtan2:
      return -kI * std::log((b + kI * a) / std::sqrt(a * a + b * b));
    case kMax:
    case kMin:
      return (std::pair(a.real(), a.imag()) < std::pair(b.real(), b.imag())) == (opcode == kMin)
                 ? a
                 : b;
    default:
      return OnInexact(opcode, a, b);
  }
}

// Rounds the mantissa to nearest even. Past the exponent's range lie infinity and zero.
double WithPrecision(double value, DType type, const PrecisionAttributes& precision) {
  if (!std::isfinite(value) || value == 0) return value;
  const FloatFormat& format = FormatOf(type);
  if (precision.mantissa_bits < format.mantissa_bits) {
    const int unit = std::max(std::ilogb(value), 1 - format.bias) - precision.mantissa_bits;
    value = std::ldexp(std::nearbyint(std::ldexp(value, -unit)), unit);
  }
  if (precision.exponent_bits >= format.exponent_bits) return value;
  const int bias = (1 << (precision.exponent_bits - 1)) - 1;
  if (std::ilogb(value) > bias)
    return std::copysign(std::numeric_limits<double>::infinity(), value);
  return std::ilogb(value) <= -bias ? std::copysign(0.0, value) : value;
}

// A float that becomes an integer is rounded toward zero and saturates; NaN becomes zero.
void ConvertElement(const Tensor& from, int64_t index, Tensor& to) {
  if (kInexact.contains(from.type())) return to.SetComplex(index, from.Complex(index));
  const int64_t integer = from.Int(index);
  if (integer >= 0 || IsSigned(from.type()) || !IsFloat(to.type()))
    return to.SetInt(index, integer);
  const auto large = static_cast<uint64_t>(integer);
  to.SetFloat(index,
              to.type() == DType::kF32 ? static_cast<float>(large) : static_cast<double>(large));
}

void Arithmetic(Opcode opcode, const Tensor& a, const Tensor& b, int64_t index, Tensor& result) {
  if (IsComplex(a.type())) {
    const ComplexNumber number = OnComplexes(opcode, a.Complex(index), b.Complex(index));
    return IsComplex(result.type()) ? result.SetComplex(index, number)
                                    : result.SetFloat(index, number.real());
  }
  if (IsFloat(a.type()))
    return result.SetFloat(index, OnFloats(opcode, a.Float(index), b.Float(index)));
  result.SetInt(index,
                static_cast<int64_t>(OnIntegers(opcode, a.type(), a.Int(index), b.Int(index))));
}

}  // namespace

void FoldElement(const Instruction& instruction, TensorSpan operands, int64_t index,
                 Tensor& result) {
  const Tensor& first = *operands.front();
  const Tensor& last = *operands.back();
  if (IsComparison(instruction.opcode)) {
    return result.SetInt(
        index, Holds(instruction.opcode, CompareElements(instruction, first, last, index)) ? 1 : 0);
  }
  switch (instruction.opcode) {
    case kConvert:
      return ConvertElement(first, index, result);
    case kSelect:
      return CopyElement(*operands[first.Int(index) != 0 ? 1 : 2], index, result, index);
    case kComplex:
      return result.SetComplex(index, {first.Float(index), last.Float(index)});
    case kReducePrecision:
      return result.SetFloat(index, WithPrecision(first.Float(index), first.type(),
                                                  instruction.as<PrecisionAttributes>()));
    case kClamp:
      Arithmetic(kMax, first, *operands[1], index, result);
      return Arithmetic(kMin, result, last, index, result);
    default:
      return Arithmetic(instruction.opcode, first, last, index, result);
  }
}

std::optional<ScalarProgram> ScalarProgram::Of(const ModuleData& module, ComputationId id) {
  const Computation& computation = module.computation(id);
  ScalarProgram program;
  absl::flat_hash_map<InstructionId, const Tensor*> tensors;
  for (const InstructionId member : computation.order) {
    const Instruction& it = module.instructions[member];
    std::vector<const Tensor*> operands;
    for (const InstructionId operand : it.operands()) operands.push_back(tensors[operand]);
    if (it.opcode == kTuple && member == computation.root) {
      program.results_ = operands;
      return program;
    }
    if (it.type->shape.rank() != 0) return std::nullopt;
    if (it.opcode == kConstant) {
      tensors[member] = it.as<LiteralAttributes>().literal;
      continue;
    }
    if (it.opcode != kParameter && it.info().nature != Nature::kElementwise) return std::nullopt;
    Tensor* result =
        program.registers_.emplace_back(std::make_unique<Tensor>(it.type->element, Ints())).get();
    tensors[member] = result;
    if (it.opcode != kParameter) program.steps_.push_back({&it, operands, result});
  }
  program.results_ = {tensors[computation.root]};
  return program;
}

void ScalarProgram::Run() {
  for (const Step& step : steps_) FoldElement(*step.instruction, step.operands, 0, *step.result);
}

}  // namespace trestle::hlo
