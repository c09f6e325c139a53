#include "trestle/hlo/builder.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "trestle/base/status.h"
#include "trestle/hlo.pb.h"
#include "trestle/hlo/instructions.h"

namespace trestle::hlo {
namespace {

using enum DType;

// Checks what XLA requires of the message, and counts each opcode.
std::map<std::string, int> CheckedOpcodes(const Module& module) {
  EXPECT_EQ(module.Verify(), absl::OkStatus());
  proto::HloModuleProto message;
  EXPECT_TRUE(message.ParseFromString(module.Serialize()));
  std::map<std::string, int> opcodes;
  std::set<std::string> names;
  std::set<int64_t> computations;
  for (const auto& computation : message.computations()) {
    std::set<int64_t> ids;
    for (const auto& instruction : computation.instructions()) {
      for (const int64_t operand : instruction.operand_ids()) EXPECT_TRUE(ids.contains(operand));
      for (const int64_t callee : instruction.called_computation_ids())
        EXPECT_TRUE(computations.contains(callee));
      ids.insert(instruction.id());
      names.insert(instruction.name());
      ++opcodes[instruction.opcode()];
    }
    EXPECT_TRUE(ids.contains(computation.root_id()));
    computations.insert(computation.id());
  }
  EXPECT_EQ(std::ssize(names), module.instruction_count());
  EXPECT_EQ(message.entry_computation_id(), message.computations().rbegin()->id());
  return opcodes;
}

class BuilderTest : public testing::Test {
 protected:
  Value Input(Ints dims, DType type = kF32) {
    return builder.Parameter(builder.ArrayType(type, dims), "input");
  }
  Builder builder{"a test"};
};

TEST_F(BuilderTest, PrintsOnlyWhatTheRootNeeds) {
  const Value x = Input({2});
  Exp(x);
  builder.SetOrigin({"f/", "scale", "Mul"});
  EXPECT_EQ(builder.Finish(x * x, {Alias()}).ToText(),
            "HloModule a_test, input_output_alias={ {}: (0, {}, may-alias) }\n\n"
            "ENTRY main.1 {\n"
            "  v1 = f32[2] parameter(0)\n"
            "  ROOT v2 = f32[2] multiply(v1, v1), metadata={op_type=\"Mul\" op_name=\"f/scale\"}\n"
            "}\n");
}

TEST_F(BuilderTest, MakesNothingNeedless) {
  const Value x = Input({2, 3});
  EXPECT_EQ(Reshape(Reshape(x, {6}), {2, 3}), x);
  EXPECT_EQ(Transpose(Transpose(x, {1, 0}), {1, 0}), x);
  EXPECT_EQ(Convert(SliceAxis(PadAxis(x, 0, 0, 0, 0), 1, 0, 3), kF32), x);
  EXPECT_EQ(Concat({SliceAxis(x, 0, 0, 0), x}, 0), x);
  EXPECT_EQ(GetTupleElement(Tuple(builder, {-x, x}), 1), x);
  EXPECT_EQ(Convert(Reshape(builder.Scalar(kI32, 7, {6}), {2, 3}), kF32), FullLike(x, 7));
}

TEST_F(BuilderTest, RefusesOperandsThatDoNotFit) {
  const Value x = Input({2, 3});
  const Value dynamic = SetDimensionSize(x, Input({}, kI32), 1);
  const auto problem = [](auto make) { return std::string(Guarded(make).status().message()); };
  const std::pair<std::string, std::string> cases[] = {
      {problem([&] { return x + Convert(x, kF64); }),
       "add(f32[2,3], f64[2,3]): operand types differ"},
      {problem([&] { return x & x; }), "does not take this element type"},
      {problem([&] { return Reshape(x, {5}); }), "the number of elements changes"},
      {problem([&] { return Transpose(x, {0, 0}); }), "out of range or repeated"},
      {problem([&] { return SliceAxis(x, 1, 2, 4); }), "out of range"},
      {problem([&] { return PadAxis(x, 0, 0, INT64_MAX, 1); }), "overflows"},
      {problem([&] { return Dot(x, x, {{1}, {0}}); }), "contracted sizes differ"},
      {problem([&] { return Reshape(dynamic, {6}); }), "known only at run time"},
      {problem([&] {
         return While(
             {x}, [&](ValueSpan) { return Eq(x, x); },
             [](ValueSpan now) { return Values{-now[0]}; });
       }),
       "the condition is no bool scalar"},
  };
  for (const auto& [message, expected] : cases)
    EXPECT_NE(message.find(expected), std::string::npos) << message;
}

TEST_F(BuilderTest, LoopsCarryOnlyWhatChangesAndWhatTheyCapture) {
  const Value x = Input({4});
  const Value outer = Input({4});
  const Value fixed = FullLike(x, 3);
  const Values results = For(10, {x, fixed}, [&](Value, ValueSpan now) {
    return Values{(now[0] * now[1]) + outer, now[1]};
  });
  EXPECT_EQ(results[1], fixed);
  const Module module = builder.Finish(results[0]);
  EXPECT_NE(module.ToText().find("(s32[], f32[4], f32[4]) while("), std::string::npos);
  EXPECT_EQ(CheckedOpcodes(module)["broadcast"], 1);
}

TEST_F(BuilderTest, LoopsCarryEqualCountersOnce) {
  const Value start = Input({}, kI32);
  const Value other = Input({}, kI32);
  const Values results =
      For(10, {start, start, other, start, start, start}, [](Value, ValueSpan now) {
        return Values{Max(now[0] - 1, 0), Max(now[1] - 1, 0), Max(now[2] - 1, 0),
                      Max(now[3] - 2, 0), Max(now[4] + 1, 0), Max(now[3] - 1, 0)};
      });
  EXPECT_EQ(results[1], results[0]);
  // Another start, constant, operation or source makes another counter.
  for (size_t i = 2; i < results.size(); ++i) EXPECT_NE(results[i], results[0]) << i;
  const Module module = builder.Finish(Tuple(builder, results));
  EXPECT_EQ(CheckedOpcodes(module)["maximum"], 5);
}

TEST_F(BuilderTest, KeepsEffectsButNotThoseOfAbandonedBlocks) {
  const Value x = Input({2});
  const Value token = builder.NewToken();
  std::vector<Block> blocks = {builder.NewBlock(), builder.NewBlock(), builder.NewBlock()};
  for (const Block& block : blocks) {
    const Builder::Inside inside(builder, block);
    SendToHost(x, token, "out", 0);
  }
  blocks.erase(blocks.begin());
  Conditional(Input({}, kBool), blocks);
  ReceiveFromHost(x.full_type(), token, "in", 0);
  const Module module = builder.Finish(x);
  auto opcodes = CheckedOpcodes(module);
  EXPECT_EQ(opcodes["send-done"], 2);
  EXPECT_EQ(opcodes["recv-done"], 1);
  EXPECT_NE(module.ToText().find("channel_id=3"), std::string::npos);
  EXPECT_EQ(module.ToText().find("channel_id=4"), std::string::npos);
}

TEST_F(BuilderTest, RefusesAValueOutsideItsBlock) {
  const Value x = Input({2});
  const Block block = builder.NewBlock({x});
  EXPECT_EQ(Guarded([&] { return builder.Finish(x + block.arguments[0]); }).status().code(),
            absl::StatusCode::kInternal);
}

TEST_F(BuilderTest, PassesALargeConstantStraightToTheSink) {
  Tensor weights(kF32, {1 << 16});
  weights.SetFloat(5, 1);
  const Value constant = builder.Constant(weights);
  const Values sum =
      For(2, {constant}, [&](Value, ValueSpan now) { return Values{now[0] + constant}; });
  int passed = 0;
  builder.Finish(sum[0]).Serialize(
      [&](std::string_view piece) { passed += piece.data() == weights.bytes().data() ? 1 : 0; });
  EXPECT_EQ(passed, 1);
}

// Draws programs over 4 by 4 matrices, with nested blocks that use the values around them.
class RandomProgram {
 public:
  explicit RandomProgram(unsigned seed) : random_(seed) {}

  Module Build() {
    const Value x = builder_.Parameter(builder_.ArrayType(kF32, {4, 4}), "x");
    return builder_.Finish(Grow({x, FullLike(x, 1), builder_.Iota(kF32, {4, 4}, 1)}, 3));
  }

 private:
  Value Grow(Values visible, int depth) {
    for (int i = 0; i < 6; ++i) visible.push_back(Step(visible, depth));
    return visible.back();
  }

  Value Step(const Values& visible, int depth) {
    const Value a = visible[random_() % visible.size()];
    const Value b = visible[visible.size() - 1 - (random_() % 2)];
    switch (random_() % (depth > 0 ? 9 : 6)) {
      case 0:
        return Select(Lt(a, b), a + b, 2);
      case 1:
        return Reshape(Transpose(Reshape(b, {2, 8}), {1, 0}), {4, 4});
      case 2:
        return a - Reduce(b, Combiner::kMax, {1});
      case 3:
        return Concat({SliceAxis(a, 0, 0, 1), PadAxis(b, 0, 0, -2, 1)}, 0);
      case 4:
        return Dot(a, b, {{1}, {0}});
      case 5:
        return AllReduce(a, Combiner::kAdd, {{0, 1}}, true);
      case 6:
        return For(3, {a, b}, [&](Value, ValueSpan now) {
          Values inner = visible;
          inner.append_range(now);
          return Values{Grow(inner, depth - 1), inner[random_() % inner.size()]};
        })[random_() % 2];
      case 7:
        return Conditional(Reduce(Lt(a, b), Combiner::kOr, {0, 1}),
                           {Branch(visible, depth), Branch(visible, depth)})[0];
      default:
        Branch(visible, depth);
        return b;
    }
  }

  Block Branch(const Values& visible, int depth) {
    Block block = builder_.NewBlock();
    const Builder::Inside inside(builder_, block);
    block.results = {Grow(visible, depth - 1)};
    return block;
  }

  std::mt19937 random_;
  Builder builder_{"random"};
};

TEST(RandomProgramTest, IsValidAndRepeatable) {
  for (unsigned seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    const Module module = RandomProgram(seed).Build();
    CheckedOpcodes(module);
    EXPECT_EQ(module.Serialize(), RandomProgram(seed).Build().Serialize());
  }
}

}  // namespace
}  // namespace trestle::hlo
