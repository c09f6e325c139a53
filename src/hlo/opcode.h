#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <string_view>

#include "trestle/base/dtype.h"

namespace trestle::hlo {

// XLA's opcodes, with one for each comparison and distribution. kArgument and kPlaceholder exist
// only while a module is being built.
enum class Opcode : uint8_t {
  kParameter,
  kArgument,
  kPlaceholder,
  kConstant,
  kIota,
  kAbs,
  kSign,
  kNegate,
  kCeil,
  kFloor,
  kRoundAway,
  kRoundEven,
  kErf,
  kIsFinite,
  kReducePrecision,
  kCos,
  kExp,
  kExpm1,
  kLog,
  kLog1p,
  kLogistic,
  kRsqrt,
  kSin,
  kSqrt,
  kTan,
  kTanh,
  kReal,
  kImag,
  kClz,
  kPopulationCount,
  kNot,
  kConvert,
  kAdd,
  kMultiply,
  kMax,
  kMin,
  kSubtract,
  kDivide,
  kPow,
  kRemainder,
  kAnd,
  kOr,
  kXor,
  kShiftLeft,
  kShiftRightArithmetic,
  kShiftRightLogical,
  kAtan2,
  kComplex,
  kEq,
  kNe,
  kLt,
  kLe,
  kGt,
  kGe,
  kSelect,
  kClamp,
  kReshape,
  kTranspose,
  kReverse,
  kBroadcast,
  kConcat,
  kSlice,
  kDynamicSlice,
  kDynamicUpdateSlice,
  kPad,
  kGather,
  kScatter,
  kBitcast,
  kReduce,
  kReduceWindow,
  kSort,
  kDot,
  kTuple,
  kGetTupleElement,
  kOptimizationBarrier,
  kWhile,
  kConditional,
  kSetDimensionSize,
  kGetDimensionSize,
  kSelectAndScatter,
  kConvolution,
  kCholesky,
  kTriangularSolve,
  kFft,
  kRngUniform,
  kRngNormal,
  kRngBits,
  kReplicaId,
  kAfterAll,
  kCustomCall,
  kAllReduce,
  kReduceScatter,
  kAllToAll,
  kCollectivePermute,
  kSend,
  kSendDone,
  kReceive,
  kReceiveDone,
};

enum class Nature : uint8_t {
  kElementwise,
  kMovement,  // Each element of the result is a copy of one of an operand.
  kComputed,  // Anything else that the evaluator knows.
  kOpaque,    // Never known at compile time.
  kEffect,    // Opaque, and kept even if nothing uses it.
};

struct OpcodeInfo {
  Opcode opcode;
  std::string_view name;
  Nature nature;
  TypeSet types = kArrayTypes;  // Of the first operand, if that is an array.
};

inline constexpr TypeSet kRealFloats = kFloats | kFloat8s;
inline constexpr TypeSet kInexact = kRealFloats | kComplexes;
inline constexpr TypeSet kBits = kIntegers | TypeSet{DType::kBool};

inline constexpr OpcodeInfo kOpcodes[] = {
    {Opcode::kParameter, "parameter", Nature::kOpaque},
    {Opcode::kArgument, "argument", Nature::kOpaque},
    {Opcode::kPlaceholder, "placeholder", Nature::kOpaque},
    {Opcode::kConstant, "constant", Nature::kComputed},
    {Opcode::kIota, "iota", Nature::kComputed},
    {Opcode::kAbs, "abs", Nature::kElementwise, kNumbers - kUnsigneds},
    {Opcode::kSign, "sign", Nature::kElementwise, kNumbers - kUnsigneds},
    {Opcode::kNegate, "negate", Nature::kElementwise, kNumbers},
    {Opcode::kCeil, "ceil", Nature::kElementwise, kRealFloats},
    {Opcode::kFloor, "floor", Nature::kElementwise, kRealFloats},
    {Opcode::kRoundAway, "round-nearest-afz", Nature::kElementwise, kRealFloats},
    {Opcode::kRoundEven, "round-nearest-even", Nature::kElementwise, kRealFloats},
    {Opcode::kErf, "erf", Nature::kElementwise, kRealFloats},
    {Opcode::kIsFinite, "is-finite", Nature::kElementwise, kRealFloats},
    {Opcode::kReducePrecision, "reduce-precision", Nature::kElementwise, kRealFloats},
    {Opcode::kCos, "cosine", Nature::kElementwise, kInexact},
    {Opcode::kExp, "exponential", Nature::kElementwise, kInexact},
    {Opcode::kExpm1, "exponential-minus-one", Nature::kElementwise, kInexact},
    {Opcode::kLog, "log", Nature::kElementwise, kInexact},
    {Opcode::kLog1p, "log-plus-one", Nature::kElementwise, kInexact},
    {Opcode::kLogistic, "logistic", Nature::kElementwise, kInexact},
    {Opcode::kRsqrt, "rsqrt", Nature::kElementwise, kInexact},
    {Opcode::kSin, "sine", Nature::kElementwise, kInexact},
    {Opcode::kSqrt, "sqrt", Nature::kElementwise, kInexact},
    {Opcode::kTan, "tan", Nature::kElementwise, kInexact},
    {Opcode::kTanh, "tanh", Nature::kElementwise, kInexact},
    {Opcode::kReal, "real", Nature::kElementwise, kComplexes},
    {Opcode::kImag, "imag", Nature::kElementwise, kComplexes},
    {Opcode::kClz, "count-leading-zeros", Nature::kElementwise, kIntegers},
    {Opcode::kPopulationCount, "popcnt", Nature::kElementwise, kIntegers},
    {Opcode::kNot, "not", Nature::kElementwise, kBits},
    {Opcode::kConvert, "convert", Nature::kElementwise},
    {Opcode::kAdd, "add", Nature::kElementwise},
    {Opcode::kMultiply, "multiply", Nature::kElementwise},
    {Opcode::kMax, "maximum", Nature::kElementwise},
    {Opcode::kMin, "minimum", Nature::kElementwise},
    {Opcode::kSubtract, "subtract", Nature::kElementwise, kNumbers},
    {Opcode::kDivide, "divide", Nature::kElementwise, kNumbers},
    {Opcode::kPow, "power", Nature::kElementwise, kNumbers},
    {Opcode::kRemainder, "remainder", Nature::kElementwise, kReals},
    {Opcode::kAnd, "and", Nature::kElementwise, kBits},
    {Opcode::kOr, "or", Nature::kElementwise, kBits},
    {Opcode::kXor, "xor", Nature::kElementwise, kBits},
    {Opcode::kShiftLeft, "shift-left", Nature::kElementwise, kIntegers},
    {Opcode::kShiftRightArithmetic, "shift-right-arithmetic", Nature::kElementwise, kIntegers},
    {Opcode::kShiftRightLogical, "shift-right-logical", Nature::kElementwise, kIntegers},
    {Opcode::kAtan2, "atan2", Nature::kElementwise, kInexact},
    {Opcode::kComplex, "complex", Nature::kElementwise, {DType::kF32, DType::kF64}},
    {Opcode::kEq, "compare", Nature::kElementwise},
    {Opcode::kNe, "compare", Nature::kElementwise},
    {Opcode::kLt, "compare", Nature::kElementwise, kArrayTypes - kComplexes},
    {Opcode::kLe, "compare", Nature::kElementwise, kArrayTypes - kComplexes},
    {Opcode::kGt, "compare", Nature::kElementwise, kArrayTypes - kComplexes},
    {Opcode::kGe, "compare", Nature::kElementwise, kArrayTypes - kComplexes},
    {Opcode::kSelect, "select", Nature::kElementwise},
    {Opcode::kClamp, "clamp", Nature::kElementwise},
    {Opcode::kReshape, "reshape", Nature::kMovement},
    {Opcode::kTranspose, "transpose", Nature::kMovement},
    {Opcode::kReverse, "reverse", Nature::kMovement},
    {Opcode::kBroadcast, "broadcast", Nature::kMovement},
    {Opcode::kConcat, "concatenate", Nature::kMovement},
    {Opcode::kSlice, "slice", Nature::kMovement},
    {Opcode::kDynamicSlice, "dynamic-slice", Nature::kMovement},
    {Opcode::kDynamicUpdateSlice, "dynamic-update-slice", Nature::kMovement},
    {Opcode::kPad, "pad", Nature::kMovement},
    {Opcode::kGather, "gather", Nature::kMovement},
    {Opcode::kScatter, "scatter", Nature::kComputed},
    {Opcode::kBitcast, "bitcast-convert", Nature::kComputed},
    {Opcode::kReduce, "reduce", Nature::kComputed},
    {Opcode::kReduceWindow, "reduce-window", Nature::kComputed},
    {Opcode::kSort, "sort", Nature::kComputed},
    {Opcode::kDot, "dot", Nature::kComputed},
    {Opcode::kTuple, "tuple", Nature::kComputed},
    {Opcode::kGetTupleElement, "get-tuple-element", Nature::kComputed},
    {Opcode::kOptimizationBarrier, "opt-barrier", Nature::kComputed},
    {Opcode::kWhile, "while", Nature::kComputed},
    {Opcode::kConditional, "conditional", Nature::kComputed},
    {Opcode::kSetDimensionSize, "set-dimension-size", Nature::kOpaque},
    {Opcode::kGetDimensionSize, "get-dimension-size", Nature::kOpaque},
    {Opcode::kSelectAndScatter, "select-and-scatter", Nature::kOpaque},
    {Opcode::kConvolution, "convolution", Nature::kOpaque},
    {Opcode::kCholesky, "cholesky", Nature::kOpaque, kInexact},
    {Opcode::kTriangularSolve, "triangular-solve", Nature::kOpaque, kInexact},
    {Opcode::kFft, "fft", Nature::kOpaque, kInexact},
    {Opcode::kRngUniform, "rng", Nature::kOpaque},
    {Opcode::kRngNormal, "rng", Nature::kOpaque},
    {Opcode::kRngBits, "rng-bit-generator", Nature::kOpaque},
    {Opcode::kReplicaId, "replica-id", Nature::kOpaque},
    {Opcode::kAfterAll, "after-all", Nature::kOpaque},
    {Opcode::kCustomCall, "custom-call", Nature::kOpaque},
    {Opcode::kAllReduce, "all-reduce", Nature::kEffect},
    {Opcode::kReduceScatter, "reduce-scatter", Nature::kEffect},
    {Opcode::kAllToAll, "all-to-all", Nature::kEffect},
    {Opcode::kCollectivePermute, "collective-permute", Nature::kEffect},
    {Opcode::kSend, "send", Nature::kEffect},
    {Opcode::kSendDone, "send-done", Nature::kEffect},
    {Opcode::kReceive, "recv", Nature::kEffect},
    {Opcode::kReceiveDone, "recv-done", Nature::kEffect},
};
static_assert([] {
  for (size_t i = 0; i < std::size(kOpcodes); ++i) {
    if (kOpcodes[i].opcode != static_cast<Opcode>(i)) return false;
  }
  return true;
}());

constexpr const OpcodeInfo& InfoOf(Opcode opcode) { return kOpcodes[static_cast<size_t>(opcode)]; }
constexpr bool IsComparison(Opcode opcode) {
  return opcode >= Opcode::kEq && opcode <= Opcode::kGe;
}
constexpr std::string_view DirectionOf(Opcode comparison) {
  constexpr std::string_view kDirections[] = {"EQ", "NE", "LT", "LE", "GT", "GE"};
  return kDirections[static_cast<int>(comparison) - static_cast<int>(Opcode::kEq)];
}

}  // namespace trestle::hlo
