#include "trestle/hlo/evaluate.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "hlo/dynamic.h"
#include "trestle/hlo/instructions.h"

namespace trestle::hlo {
namespace {

using enum DType;
using Elements = std::vector<std::optional<int64_t>>;
constexpr std::nullopt_t kOpen = std::nullopt;
constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();

class EvaluateTest : public testing::Test {
 protected:
  Value List(Ints values, DType type = kI32) { return builder.Vector(type, values); }
  Value Floats(absl::Span<const double> values, DType type = kF32) {
    return builder.Constant(Tensor::OfFloats(type, {std::ssize(values)}, values));
  }
  Value Open(Ints dims = {}, DType type = kI32) {
    return builder.Unknown(builder.ArrayType(type, dims));
  }
  // 0, 1, 2... in row-major order.
  Value Count(Ints dims) { return Reshape(builder.Iota(kI32, {Product(dims)}, 0), dims); }
  static std::string Text(Value value) {
    const Tensor* known = Evaluate(value);
    return known != nullptr ? ToString(*known) : "unknown";
  }

  Builder builder{"test"};
};

TEST_F(EvaluateTest, IntegerEdgesFollowXla) {
  EXPECT_EQ(Text(List({7, -7, 7}) / List({2, 2, 0})), "int32[3]{3,-3,-1}");
  EXPECT_EQ(Text(List({7, -7, 7}) % List({2, 2, 0})), "int32[3]{1,-1,7}");
  EXPECT_EQ(Evaluate(List({kLeast}, kI64) / -1)->Int(), kLeast);
  EXPECT_EQ(Evaluate(List({kLeast}, kI64) % -1)->Int(), 0);
  EXPECT_EQ(Text(List({127, -128}, kI8) * 2), "int8[2]{-2,0}");
  const Value shifts = List({1, 8, -1}, kI8);
  EXPECT_EQ(Text(ShiftLeft(-3, shifts)), "int8[3]{-6,0,0}");
  EXPECT_EQ(Text(ShiftRightLogical(-4, shifts)), "int8[3]{126,0,0}");
  EXPECT_EQ(Text(ShiftRightArithmetic(-4, shifts)), "int8[3]{-2,-1,-1}");
  EXPECT_EQ(Text(Pow(List({3, 1, -1, 2}), List({4, -2, -3, -1}))), "int32[4]{81,1,-1,0}");
  EXPECT_EQ(Text(Clz(List({0, 1, -1}, kI16))), "int16[3]{16,15,0}");
  EXPECT_EQ(Text(Lt(List({-1, 1}, kU64), 2)), "bool[2]{0,1}");
}

TEST_F(EvaluateTest, FloatEdgesFollowXla) {
  const Value x = Floats({NAN, -0.0, 2.5, -1e30});
  EXPECT_EQ(Text(Convert(x, kI8)), "int8[4]{0,0,2,-128}");
  EXPECT_EQ(Text(Max(x, 1)), "float32[4]{nan,1,2.5,1}");
  EXPECT_EQ(Text(RoundEven(x)), "float32[4]{nan,-0,2,-1e+30}");
  EXPECT_EQ(Text(Lt(x, 0)), "bool[4]{0,0,0,1}");
  EXPECT_EQ(Text(Lt(x, 0, Order::kTotal)), "bool[4]{0,1,0,1}");
  EXPECT_EQ(Text(ReducePrecision(Floats({1.25, 1.75, 300, 0.001}), 4, 1)), "float32[4]{1,2,inf,0}");
  EXPECT_EQ(Text(Bitcast(Floats({1}), kU16)), "uint16[1,2]{0,16256}");
  EXPECT_EQ(Text(Abs(Complex(Floats({3}), 4))), "float32[1]{5}");
}

TEST_F(EvaluateTest, MovesData) {
  const Value x = Count({2, 3});
  const Value far = builder.Scalar(kI32, 9);
  EXPECT_EQ(Text(Transpose(x, {1, 0})), "int32[3,2]{0,3,1,4,2,5}");
  EXPECT_EQ(Text(Reverse(x, {1})), "int32[2,3]{2,1,0,5,4,3}");
  EXPECT_EQ(Text(SliceAxis(x, 1, 0, 3, 2)), "int32[2,2]{0,2,3,5}");
  EXPECT_EQ(Text(Concat({x, BroadcastTo(far, {2, 1})}, 1)), "int32[2,4]{0,1,2,9,3,4,5,9}");
  EXPECT_EQ(Text(PadAxis(Count({3}), 7, 0, -1, 1, 1)), "int32[5]{7,1,7,2,7}");
  EXPECT_EQ(Text(DynamicSliceAxis(x, 1, far, 2)), "int32[2,2]{1,2,4,5}");
  EXPECT_EQ(Text(DynamicUpdateAxis(Count({3}), List({8}), 0, -far)), "int32[3]{8,1,2}");
  EXPECT_EQ(Text(Gather(x, List({2, -1, 9}), {{0}, {1}, {1}, 1}, {2, 1})),
            "int32[2,3]{2,0,2,5,3,5}");
  EXPECT_EQ(Text(Scatter(Count({3}), List({1, 3, 1}), List({10, 20, 30}),
                         builder.ScalarFunction(Combiner::kAdd, kI32), {{}, {0}, {0}, 1})),
            "int32[3]{0,41,2}");
}

TEST_F(EvaluateTest, RunsComputations) {
  const Value x = Count({2, 3});
  EXPECT_EQ(Text(Reduce(x, Combiner::kAdd, {0})), "int32[3]{3,5,7}");
  EXPECT_EQ(Text(ReduceWindow(Count({4}), Combiner::kAdd, {{.size = 4, .pad_low = 3}})),
            "int32[4]{0,1,3,6}");
  EXPECT_EQ(Text(Dot(x, x, {.lhs_contracting = {1}, .rhs_contracting = {1}})),
            "int32[2,2]{5,14,14,50}");
  const ComputationId less = builder.ScalarFunction(
      {kI32, kI32, kI32, kI32}, [](ValueSpan in) { return Values{Lt(in[0], in[1])}; });
  EXPECT_EQ(Text(Sort({List({5, 2, 5, 1}), Count({4})}, 0, less)[1]), "int32[4]{3,1,0,2}");
  const auto add_step = [&](Value i, ValueSpan sum) { return Values{sum[0] + i}; };
  EXPECT_EQ(Text(For(5, {x}, add_step)[0]), "int32[2,3]{10,11,12,13,14,15}");
  EXPECT_EQ(Text(For(1'000'000'000, {x}, add_step)[0]), "unknown");

  std::vector<Block> branches = {builder.NewBlock(), builder.NewBlock()};
  branches[0].results = {Open({2, 3})};
  branches[1].results = {x};
  EXPECT_EQ(Text(Conditional(builder.Scalar(kI32, -4), branches)[0]), Text(x));
}

TEST_F(EvaluateTest, FollowsPartlyKnownVectors) {
  const Value shape = Concat({Open({1}), List({4, 0})}, 0);
  EXPECT_EQ(Evaluate(shape), nullptr);
  EXPECT_EQ(EvaluateElements(Reverse(shape * 2, {0})), (Elements{0, 8, kOpen}));
  EXPECT_EQ(EvaluateElements(Convert(Convert(shape, kF32) * 1.5, kI64)), (Elements{kOpen, 6, 0}));
  EXPECT_EQ(EvaluateElements(Select(Eq(shape, 0), 1, shape)), (Elements{kOpen, 4, 1}));
  EXPECT_EQ(EvaluateElements(Reduce(BroadcastTo(shape, {2, 3}), Combiner::kAdd, {0})),
            (Elements{kOpen, 8, 0}));
  EXPECT_EQ(EvaluateElements(Scatter(shape, List({0, 2}), Concat({List({7}), Open({1})}, 0),
                                     builder.ScalarFunction(Combiner::kReplace, kI32),
                                     {{}, {0}, {0}, 1})),
            (Elements{7, 4, kOpen}));
  EXPECT_EQ(Text(SliceAxis(shape, 0, 1, 3)), "int32[2]{4,0}");
  EXPECT_EQ(Text(Select(Gt(List({1}), 0), Count({1000}), Open({1000}))), Text(Count({1000})));
}

TEST_F(EvaluateTest, FollowsMovingOffsets) {
  const Value i = Open({1});
  const Value begin = Concat({i * 4, i, i, i * i}, 0);
  const Value end = Concat({(i + 1) * 4, 2 + i, i * 2, i * i}, 0);
  EXPECT_EQ(EvaluateDifferences(Convert(end, kI64), Convert(begin, kI64)),
            (Elements{4, 2, kOpen, kOpen}));
  const Value x = Open({1}, kF32);
  EXPECT_EQ(Text(x - x), "unknown");
}

TEST_F(EvaluateTest, StaysWithinItsLimits) {
  const Value huge = builder.Scalar(kF32, 2, {1 << 20, 1 << 20});
  EXPECT_TRUE(Evaluate(Sqrt(huge * huge))->is_splat());
  EXPECT_EQ(Evaluate(Reduce(huge, Combiner::kAdd, {0, 1})), nullptr);
  EXPECT_EQ(Evaluate(Count({1 << 30})), nullptr);
  Value deep = builder.Scalar(kI32, 0);
  for (int i = 0; i < 50'000; ++i) deep = deep + 1;
  EXPECT_EQ(Text(deep), "int32[]{50000}");
}

TEST_F(EvaluateTest, NamesWhatIsUnknown) {
  const Value source = Open({2});
  const Value sum = List({1, 2}) + source;
  const Value result = -sum;
  EXPECT_EQ(WhyUnknown(result), (Values{result, sum, source}));
}

TEST_F(EvaluateTest, BoundsDynamicSizes) {
  const Value size = DimensionSize(SetDimensionSize(Count({6}), Open(), 0), 0);
  EXPECT_EQ(Text(UpperBound(Concat({InsertAxis(size * 2 - 1, 0), List({-1})}, 0))),
            "int32[2]{11,-1}");
  EXPECT_FALSE(UpperBound(10 - size));
  EXPECT_FALSE(UpperBound(size * -1));
  EXPECT_FALSE(UpperBound(size + Open()));
}

TEST_F(EvaluateTest, IgnoresWhatLiesPastDynamicSizes) {
  const Value x = SetDimensionSize(Count({2, 3}) + 1, builder.Scalar(kI32, 2), 1);
  const auto shown = [](Value value) { return Text(Masked(value, 0)); };
  EXPECT_EQ(Text(Reduce(x, Combiner::kAdd, {1})), "int32[2]{3,9}");
  EXPECT_EQ(shown(Reverse(x, {1})), "int32[2,3]{2,1,0,5,4,0}");
  EXPECT_EQ(shown(Reshape(x, {6}, {builder.Scalar(kI32, 4)})), "int32[6]{1,2,4,5,0,0}");
  EXPECT_EQ(Text(Dot(x, Count({3}), {.lhs_contracting = {1}, .rhs_contracting = {0}})),
            "int32[2]{2,5}");
  const Value row = RemoveAxis(SliceAxis(x, 0, 1, 2), 0);
  EXPECT_EQ(shown(Concat({row, row}, 0)), "int32[6]{4,5,4,5,0,0}");
  EXPECT_EQ(shown(PadAxis(row, 9, 0, 1, 1)), "int32[5]{9,4,5,9,0}");
  EXPECT_EQ(shown(SliceAxis(row, 0, 1, 3)), "int32[2]{5,0}");
}

}  // namespace
}  // namespace trestle::hlo
