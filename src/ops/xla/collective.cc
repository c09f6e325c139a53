// Ops that exchange data between replicas.
#include <algorithm>
#include <string_view>
#include <utility>
#include <vector>

#include "hlo/state.h"
#include "ops/array/geometry.h"
#include "ops/prelude.h"
#include "trestle/hlo/evaluate.h"

namespace trestle::ops {
namespace {

void RequireDistinctReplicas(Dims ids) {
  std::ranges::sort(ids);
  Require(ids.empty() || ids[0] >= 0, "a replica id is negative");
  Require(std::ranges::adjacent_find(ids) == ids.end(), "a replica id appears twice");
}

// A row for each group. No groups at all stands for one of all replicas.
ReplicaGroups GroupsOf(const Tensor& assignment) {
  const Dims ids = assignment.ToInts();
  RequireDistinctReplicas(ids);
  ReplicaGroups groups;
  for (const auto* row = ids.begin(); row != ids.end(); row += assignment.dims()[1]) {
    groups.emplace_back(row, row + assignment.dims()[1]);
  }
  return groups;
}

Combiner CombinerNamed(std::string_view name) {
  if (name == "Min") return Combiner::kMin;
  if (name == "Max") return Combiner::kMax;
  return name == "Mul" ? Combiner::kMultiply : Combiner::kAdd;
}

Shapes AllReduceShape(Op& op) {
  op.shape(1, 2);
  return op.shape(0);
}

Results LowerCrossReplicaSum(Lowering& op) {
  return AllReduce(op.input(0), Combiner::kAdd, GroupsOf(op.constant(1)));
}

Results LowerAllReduce(Lowering& op) {
  const ReplicaGroups groups = GroupsOf(op.constant(1));
  const std::string_view reduction = op.attr("reduce_op").string();
  const bool across_partitions = op.attr("mode").string() == "CrossReplicaAndPartition";
  const auto reduce = [&](Value x) {
    return AllReduce(x, CombinerNamed(reduction), groups, across_partitions);
  };
  const Value total = reduce(op.input(0));
  if (reduction != "Mean") return total;
  if (!groups.empty() && !across_partitions) return total / groups[0].size();
  // Only the runtime knows how many take part.
  return total / Convert(reduce(op.builder().Scalar(kI32, 1)), total.type());
}

Shapes ReduceScatterShape(Op& op) {
  const Shape& x = op.shape_at_least(0, 1);
  const int64_t members = op.shape(1, 2).dim(1);
  const std::optional<int64_t> given = op.known_int(2);
  if (!given || !x.has_rank()) return WithoutSizes(x);
  const int axis = NormalizeAxis(*given, x.rank());
  return Resized(x.dims(), axis, DivideSize(x.dim(axis), members));
}

Results LowerReduceScatter(Lowering& op) {
  const std::string_view reduction = op.attr("reduce_op").string();
  const int64_t members = op.shape(1).dim(1);
  const Value shard = ReduceScatter(op.input(0), CombinerNamed(reduction), GroupsOf(op.constant(1)),
                                    op.integer(2), members);
  return reduction == "Mean" ? shard / members : shard;
}

Shapes AllToAllShape(Op& op) {
  const Shape& x = op.shape_at_least(0, 1);
  const int64_t count = op.attr("split_count").integer();
  Require(count > 0 && Compatible(op.shape(1, 2).dim(1), count),
          "split_count is {}, but must be the size of a group, and the groups have shape {}", count,
          op.shape(1));
  if (!x.has_rank()) return x;
  Dims dims = x.dims();
  int64_t& split = dims[NormalizeAxis(op.attr("split_dimension").integer(), x.rank())];
  int64_t& joined = dims[NormalizeAxis(op.attr("concat_dimension").integer(), x.rank())];
  split = DivideSize(split, count);
  joined = MultiplySizes(joined, count);
  return dims;
}

Results LowerAllToAll(Lowering& op) {
  return AllToAll(op.input(0), op.attr("split_dimension").integer(),
                  op.attr("concat_dimension").integer(), op.attr("split_count").integer(),
                  GroupsOf(op.constant(1)));
}

Shapes PermuteShape(Op& op) {
  Merge(op.shape(1), Dims{kUnknown, 2});
  return op.shape(0);
}

Results LowerPermute(Lowering& op) {
  const Dims ids = op.ints(1);
  std::vector<std::pair<int64_t, int64_t>> pairs;
  Dims sources;
  Dims targets;
  for (size_t i = 0; i < ids.size(); i += 2) {
    pairs.emplace_back(sources.emplace_back(ids[i]), targets.emplace_back(ids[i + 1]));
  }
  RequireDistinctReplicas(sources);
  RequireDistinctReplicas(targets);
  return pairs.empty() ? FullLike(op.input(0), 0) : CollectivePermute(op.input(0), pairs);
}

constexpr std::string_view kAssignGroup = "CollectiveAssignGroupV2";

Shapes AssignGroupShapes(Op& op) {
  op.shape(0, 2);
  op.RequireScalar(1);
  op.RequireScalar(2);
  return ScalarOutputs(op);
}

// A group's key is the base key plus its row. XLA wants the groups themselves, so the key comes out
// of a barrier that holds them too, for AssignmentBehind to find.
Results LowerAssignGroup(Lowering& op) {
  Builder& builder = op.builder();
  const Value assignment = op.input(0);
  const Value rows =
      Select(Eq(assignment, op.input(1)), builder.Iota(kI32, assignment.dims(), 0), 0);
  const Value key = op.input(2) + Reduce(rows, Combiner::kAdd, {0, 1});
  return {builder.Scalar(kI32, assignment.dim(1)),
          GetTupleElement(
              OptimizationBarrier(Tuple(builder, {key, builder.Constant(op.constant(0))})), 0)};
}

const Tensor* AssignmentBehind(Value key) {
  if (key.builder().OriginOf(key).op != kAssignGroup ||
      InstructionOf(key).opcode != Opcode::kGetTupleElement) {
    return nullptr;
  }
  return Evaluate(GetTupleElement(OperandOf(OperandOf(key)), 1));
}

// Without an assignment, a fixed key means that all replicas are in the one group.
ReplicaGroups GroupsOfKey(Lowering& op, int64_t size) {
  if (const Tensor* assignment = AssignmentBehind(op.input(2))) return GroupsOf(*assignment);
  Require(op.known(2) != nullptr, Cause::kNotConstant,
          "group_key must be a constant, or come from {}", kAssignGroup);
  const Dims members = Sequence(0, size);
  return {{members.begin(), members.end()}};
}

Results LowerCollectiveReduce(Lowering& op) {
  const int64_t size = op.integer(1);
  Require(size > 0 && size <= kMaxPorts, "group_size is {}, which is out of range", size);
  if (size == 1) return op.input(0);
  const Value total =
      AllReduce(op.input(0), CombinerNamed(op.attr("merge_op").string()), GroupsOfKey(op, size));
  return op.attr("final_op").string() == "Div" ? total / size : total;
}

constexpr OpSpec Collective(std::string_view name, Tier tier, ShapeRule shape, LowerRule lower,
                            InputSet constant_inputs = {1}) {
  return {.name = name,
          .tier = tier,
          .constant_inputs = constant_inputs,
          .traits = kCommunicates,
          .shape = shape,
          .lower = lower};
}

constexpr OpSpec kOps[] = {
    Collective("CrossReplicaSum", kBase, AllReduceShape, LowerCrossReplicaSum),
    Collective("XlaAllReduce", kPreferred, AllReduceShape, LowerAllReduce),
    Collective("XlaReduceScatter", kFallback, ReduceScatterShape, LowerReduceScatter, {1, 2}),
    Collective("AllToAll", kPreferred, AllToAllShape, LowerAllToAll),
    Collective("CollectivePermute", kPreferred, PermuteShape, LowerPermute),
    {.name = "CollectiveReduceV2",
     .tier = kFallback,
     .constant_inputs = {1},
     .ignored_inputs = InputSet::From(3),
     .traits = kCommunicates,
     .shape = SameAsInput<0>,
     .lower = LowerCollectiveReduce},
    {.name = kAssignGroup,
     .tier = kFallback,
     .constant_inputs = {0},
     .shape = AssignGroupShapes,
     .lower = LowerAssignGroup},
    {.name = "XlaReplicaId",
     .tier = kPreferred,
     .shape = ScalarOutputs,
     .lower = [](Lowering& op) -> Results { return Convert(ReplicaId(op.builder()), kI32); }},
    // The first input is there only to receive a gradient.
    {.name = "TPUEmbeddingActivations",
     .tier = kFallback,
     .ignored_inputs = {0},
     .shape = SameAsInput<1>,
     .lower = [](Lowering& op) -> Results { return op.input(1); }},
};

}  // namespace

OpFamily CollectiveOps() { return kOps; }

}  // namespace trestle::ops
