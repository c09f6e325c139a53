// Collectives, host transfers and custom calls.
#include <vector>

#include "hlo/sharding.h"
#include "hlo/state.h"
#include "trestle/base/error.h"

namespace trestle::hlo {
namespace {

using enum Opcode;
using State = Builder::State;

// Asks for a channel. Finish gives out the ids.
constexpr int32_t kNewChannel = 1;

const Attributes* Among(State& state, const ReplicaGroups& groups, const Attributes& common,
                        int64_t shards = 1) {
  const auto kept = state.module.arena.NewArray<Ints>(groups.size());
  for (size_t i = 0; i < groups.size(); ++i) kept[i] = state.KeepInts(groups[i]);
  return state.Keep(CollectiveAttributes{common, kept, shards});
}

// Makes both halves, and returns the second.
Value Transfer(Opcode start, Opcode done, ValueSpan operands, const Type* declared,
               std::string_view rendezvous, int64_t core) {
  Builder& builder = operands[0].builder();
  State& state = builder.state();
  const Details details{.type = declared,
                        .attributes = state.Keep(TransferAttributes{{}, builder.Keep(rendezvous)}),
                        .number = kNewChannel};
  const Value started = state.Emit(start, operands, details);
  const Value finished = state.Emit(done, {started}, details);
  for (const Value half : {started, finished})
    builder.SetSharding(half, PinnedSharding(half.full_type(), core));
  return finished;
}

}  // namespace

Value ReplicaId(Builder& builder) { return builder.state().Emit(kReplicaId, {}); }

Value AllReduce(Value x, Combiner combiner, const ReplicaGroups& groups, bool across_partitions) {
  State& state = StateOf(x);
  const Attributes common = state.Common({}, {x.builder().ScalarFunction(combiner, x.type())});
  return state.Emit(
      kAllReduce, {x},
      {.attributes = Among(state, groups, common), .number = across_partitions ? kNewChannel : 0});
}

Value ReduceScatter(Value x, Combiner combiner, const ReplicaGroups& groups, int64_t axis,
                    int64_t shards) {
  State& state = StateOf(x);
  const Attributes common = state.Common({NormalizeAxis(axis, x.rank())},
                                         {x.builder().ScalarFunction(combiner, x.type())});
  return state.Emit(kReduceScatter, {x}, {.attributes = Among(state, groups, common, shards)});
}

Value AllToAll(Value x, int64_t split_axis, int64_t concat_axis, int64_t count,
               const ReplicaGroups& groups) {
  State& state = StateOf(x);
  const int split = NormalizeAxis(split_axis, x.rank());
  const int concat = NormalizeAxis(concat_axis, x.rank());
  const Value exchanged = state.Emit(
      kAllToAll, {x}, {.attributes = Among(state, groups, state.Common({split}), count)});
  // The instruction joins the pieces along the axis that it split, so they are moved from there.
  Dims dims = x.dims();
  dims[split] /= count;
  const Value pieces =
      Reshape(exchanged, Joined(Ints(dims).first(split), {count}, Ints(dims).subspan(split)));
  Dims order = OtherAxes({split}, pieces.rank());
  order.insert(order.begin() + concat, split);
  dims[concat] = MultiplySizes(dims[concat], count);
  return Reshape(Transpose(pieces, order), dims);
}

Value CollectivePermute(Value x, absl::Span<const std::pair<int64_t, int64_t>> source_target) {
  ReplicaGroups pairs;
  for (const auto& [source, target] : source_target) pairs.push_back({source, target});
  return StateOf(x).Emit(kCollectivePermute, {x}, {.attributes = Among(StateOf(x), pairs, {})});
}

Value AfterAll(ValueSpan tokens) {
  Require(!tokens.empty(), Cause::kInternal, "there are no tokens to wait for");
  return tokens.size() == 1 ? tokens[0] : StateOf(tokens[0]).Emit(kAfterAll, tokens);
}

Value SendToHost(Value x, Value token, std::string_view rendezvous, int64_t core) {
  return Transfer(kSend, kSendDone, {x, token}, nullptr, rendezvous, core);
}

std::pair<Value, Value> ReceiveFromHost(const Type& type, Value token, std::string_view rendezvous,
                                        int64_t core) {
  const Value done = Transfer(kReceive, kReceiveDone, {token}, &token.builder().TupleType({&type}),
                              rendezvous, core);
  return {GetTupleElement(done, 0), GetTupleElement(done, 1)};
}

Value CustomCall(std::string_view target, ValueSpan operands, const Type& result,
                 const CustomCallOptions& options) {
  Builder& builder = *result.builder;
  State& state = builder.state();
  const CustomCallAttributes call{state.Common({}, options.computations), builder.Keep(target),
                                  builder.Keep(options.config), options.has_side_effect};
  return state.Emit(kCustomCall, operands, {.type = &result, .attributes = state.Keep(call)});
}

}  // namespace trestle::hlo
