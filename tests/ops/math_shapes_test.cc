// The shape rules of the math, layer and quantization ops, where sizes or ranks are unknown.
#include <gtest/gtest.h>

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/sketch.h"
#include "trestle/shapes.h"

namespace trestle::testing {
namespace {

using enum DType;
constexpr int64_t kAny = kUnknown;

class MathShapes : public ::testing::Test {
 public:
  Port In(const Dims& dims, DType type = kF32) { return s.Feed("", dims, type); }
  Port Unranked() { return s.Feed("", {}); }

  // The shapes of the outputs of a new node, one after the other.
  std::string Of(std::string_view op, const std::vector<Port>& inputs,
                 std::initializer_list<NamedValue> attrs) {
    const NodeId node = s.Node("", op, inputs, attrs).node;
    const ShapeAnalysis analysis(graph, ops);
    std::string text;
    for (int i = 0; i < graph[node].num_outputs(); ++i) text += ToString(analysis[{node, i}].shape);
    return text;
  }
  std::string Of(std::string_view op, const std::vector<Port>& inputs) {
    return Of(op, inputs, {f32});
  }

  Graph graph;
  Sketch s{graph};
  OpRegistry ops;
  NamedValue f32 = {"T", AttrValue::Type(kF32)};
};

TEST_F(MathShapes, ReductionsSayWhatTheyCanWithoutTheAxes) {
  const NamedValue keep = {"keep_dims", AttrValue::Bool(true)};
  const Port x = In({kAny, 1, 5});
  EXPECT_EQ(Of("Sum", {x, s.Int(-2)}), "[?,5]");
  EXPECT_EQ(Of("Sum", {x, s.Int(0)}, {f32, keep}), "[1,1,5]");
  EXPECT_EQ(Of("Mean", {x, In({2}, kI32)}), "[?]");
  EXPECT_EQ(Of("Mean", {x, In({kAny}, kI32)}), "[...]");
  EXPECT_EQ(Of("Max", {x, In({kAny}, kI32)}, {f32, keep}), "[?,1,?]");
  EXPECT_EQ(Of("Prod", {Unranked(), s.Int(0)}), "[...]");
  EXPECT_EQ(Of("ArgMax", {x, In({}, kI32)}), "[?,?]");
}

TEST_F(MathShapes, LenientEqualityIsUnknownUntilBroadcastingIsDecided) {
  const NamedValue lenient = {"incompatible_shape_error", AttrValue::Bool(false)};
  EXPECT_EQ(Of("Equal", {In({kAny, 3}), In({2, 3})}, {f32, lenient}), "[...]");
  EXPECT_EQ(Of("Equal", {In({kAny, 3}), In({1, 3})}, {f32, lenient}), "[?,3]");
  EXPECT_EQ(Of("Equal", {In({kAny, 3}), In({2, 4})}, {f32, lenient}), "[]");
}

TEST_F(MathShapes, OperandsFillInEachOthersSizes) {
  const Port matrix = In({kAny, kAny});
  EXPECT_EQ(Of("Select", {In({4}, kBool), matrix, In({kAny, 2})}), "[4,2]");
  EXPECT_EQ(Of("ClipByValue", {Unranked(), In({}), In({2, 3})}), "[2,3]");
  EXPECT_EQ(Of("Cross", {matrix, Unranked()}), "[?,3]");
  EXPECT_EQ(Of("Betainc", {In({}), Unranked(), In({})}), "[...]");
  EXPECT_EQ(Of("BiasAdd", {matrix, In({7})}), "[?,7]");
  EXPECT_EQ(Of("BiasAddGrad", {Unranked()}), "[?]");
  EXPECT_EQ(Of("SoftmaxCrossEntropyWithLogits", {Unranked(), Unranked()}), "[?][?,?]");
  EXPECT_EQ(Of("SparseSoftmaxCrossEntropyWithLogits", {Unranked(), In({6}, kI64)}), "[6][6,?]");
  EXPECT_EQ(Of("FakeQuantWithMinMaxVarsPerChannelGradient",
               {matrix, Unranked(), Unranked(), In({3})}, {}),
            "[?,?][3][3]");
}

TEST_F(MathShapes, BatchNormLearnsItsChannelsFromAnyParameter) {
  const Port any = Unranked();
  EXPECT_EQ(Of("FusedBatchNorm", {any, any, In({8}), In({0}), In({0})}), "[?,?,?,8][8][8][8][8]");
  EXPECT_EQ(Of("FusedBatchNormGrad", {any, In({2, kAny, 3, kAny}), any, any, In({8})}),
            "[2,?,3,8][8][8][0][0]");
}

TEST_F(MathShapes, BitcastTradesTheLastAxisForWidth) {
  const auto bitcast = [&](DType to) {
    return Of("Bitcast", {In({5, kAny})}, {f32, {"type", AttrValue::Type(to)}});
  };
  EXPECT_EQ(bitcast(kU8), "[5,?,4]");
  EXPECT_EQ(bitcast(kC128), "[5]");
}

}  // namespace
}  // namespace trestle::testing
