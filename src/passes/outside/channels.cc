#include "passes/outside/channels.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "trestle/base/limits.h"
#include "trestle/graph/tables.h"
#include "trestle/graph/walk.h"

namespace trestle::outside {
namespace {

bool IsDeviceTransfer(const Form& form) {
  return form.op == "XlaHostCompute" || form.op == "XlaSendToHost" || form.op == "XlaRecvFromHost";
}

struct Channel {
  std::string name;
  DType type;
  bool to_host;
};

std::vector<Channel> ChannelsOf(const Form& form) {
  std::vector<Channel> channels;
  const auto add = [&](std::string_view own_key, std::string_view types, bool to_host) {
    std::string_view key = form.attr(own_key).string();
    if (key.empty()) key = form.attr("key").string();
    size_t index = 0;
    for (const DType type : form.attr(types).types()) {
      channels.push_back({ChannelName(key, to_host, index++), type, to_host});
    }
  };
  if (IsHostReceive(form)) {
    add("key", "Toutputs", true);
  } else if (IsHostSend(form)) {
    add("key", "Tinputs", false);
  } else if (form.op == "XlaHostCompute") {
    add("send_key", "Tinputs", true);
    add("recv_key", "Toutputs", false);
  } else if (IsDeviceTransfer(form)) {
    const bool to_host = form.op == "XlaSendToHost";
    channels.push_back({std::string(form.attr("key").string()),
                        form.attr(to_host ? "Tinput" : "Toutput").type(), to_host});
  }
  return channels;
}

// In the order of the attributes' names, so that two nodes of one op list theirs alike.
std::vector<const Function*> BodiesOf(const Graph& graph, const Form& form) {
  if (form.is_call) return {&graph.GetFunction(form.op)};
  std::vector<const Attr*> attrs(form.attrs.begin(), form.attrs.end());
  std::ranges::sort(attrs, {}, &Attr::key);
  std::vector<const Function*> bodies;
  for (const Attr* attr : attrs) {
    for (const FunctionName& name : attr->callees())
      bodies.push_back(&graph.GetFunction(name.name));
  }
  return bodies;
}

[[noreturn]] void Refuse(const Graph& body, NodeId node, std::string message) {
  throw Error(body.Blame(node, Cause::kInvalid, std::move(message)));
}

// Time counts the device's turns: it sends at 2 * turn + 1, and has received at 2 * turn + 2.
class Verifier {
 public:
  void Check(const Function& device, const Function* host) {
    const std::vector<NodeId> turns = Turns(device);
    Ends ends;
    for (size_t turn = 0; turn < turns.size(); ++turn) {
      const Node& node = device.body[turns[turn]];
      if (!IsDeviceTransfer(node.form())) {
        ends.flows.try_emplace(std::string(node.attr(kTokenAttr).string()), End{turns[turn], turn});
      }
      for (Channel& channel : ChannelsOf(node.form())) {
        if (!seen_.insert(channel.name).second) {
          Refuse(device.body, turns[turn], Format("the device uses {} twice", channel.name));
        }
        ends.channels[std::move(channel.name)] = {turns[turn], turn, channel.type};
      }
    }
    if (host != nullptr) RunHost(device, *host, ends);
    for (const auto& [name, end] : ends.channels) {
      Refuse(device.body, end.node, Format("nothing on the host is at the other end of {}", name));
    }
    for (const auto& [name, end] : ends.flows) {
      Refuse(device.body, end.node, "it holds transfers, but the host does not mirror it");
    }
  }

 private:
  struct End {
    NodeId node;
    size_t turn;
    DType type = DType::kInvalid;
  };
  // The device's ends that the host has not met yet.
  struct Ends {
    std::map<std::string, End> channels;
    std::map<std::string, End> flows;
  };

  bool Talks(const Graph& graph, const Form& form, int depth = 0) {
    return talks_.Get(form, [&](const Form& /*form*/) {
      if (IsDeviceTransfer(form) || IsHostReceive(form) || IsHostSend(form)) return true;
      bool any = false;
      ForEachCallee(form, [&](std::string_view name) {
        const Function* callee = graph.FindFunction(name);
        if (callee == nullptr || depth > kMaxNesting) return;
        for (const NodeId node : callee->body.nodes()) {
          any = any || Talks(graph, callee->body[node].form(), depth + 1);
        }
      });
      return any;
    });
  }

  static void RequireNeeded(const Function& function, absl::Span<const NodeId> talkers) {
    const NodeSet needed = Dependencies(function.body, FunctionRoots(function));
    for (const NodeId node : talkers) {
      if (!needed[node])
        Refuse(function.body, node, "nothing needs this transfer, so it may not run");
    }
  }

  // The device's transfers, and the flows that hold some, in the only order that they can run in.
  std::vector<NodeId> Turns(const Function& device) {
    const Graph& body = device.body;
    std::vector<NodeId> turns;
    for (const NodeId node : body.nodes()) {
      if (Talks(body, body[node].form())) turns.push_back(node);
    }
    if (turns.empty()) return turns;
    turns = TopologicalOrder(body);
    std::erase_if(turns, [&](NodeId node) { return !Talks(body, body[node].form()); });
    std::string_view previous = kFirstToken;
    for (const NodeId node : turns) {
      const Attr* token = body[node].find_attr(kTokenAttr);
      const Attr* inputs = body[node].find_attr(kTokenInputsAttr);
      if (token == nullptr || inputs == nullptr) {
        Refuse(body, node,
               "the bridge did not make this transfer, so nothing on the host is at the other end "
               "of it; use outside compilation instead");
      }
      if (!std::ranges::contains(inputs->strings(), previous)) {
        Refuse(body, node,
               Format("its token does not follow {}, so transfers have no fixed order, and the "
                      "device could wait for the host while the host waits for it",
                      previous));
      }
      previous = token->string();
    }
    RequireNeeded(device, turns);
    return turns;
  }

  static End Take(std::map<std::string, End>& ends, const std::string& name, const Graph& body,
                  NodeId node) {
    const auto found = ends.extract(name);
    if (!found) Refuse(body, node, Format("the device has no free end of {} at this level", name));
    return found.mapped();
  }

  void RunHost(const Function& device, const Function& host, Ends& ends) {
    const Graph& body = host.body;
    NodeTable<size_t> done(body, 0);  // How far the device must be for the node to finish.
    std::vector<NodeId> talkers;
    for (const NodeId node : TopologicalOrder(body)) {
      size_t start = 0;
      for (const Edge edge : body.inputs(node)) start = std::max(start, done[edge.from]);
      done[node] = start;
      const Form& form = body[node].form();
      if (!Talks(body, form)) continue;
      talkers.push_back(node);
      const auto require_in_time = [&](const End& end) {
        if (start <= (2 * end.turn) + 1) return;
        Refuse(body, node,
               Format("deadlock: the device waits for this in {}, before sending what it needs",
                      device.body[end.node].name()));
      };
      for (const Channel& channel : ChannelsOf(form)) {
        const End end = Take(ends.channels, channel.name, body, node);
        if (end.type != channel.type) {
          Refuse(
              body, node,
              Format("{} is {} here and {} on the device", channel.name, channel.type, end.type));
        }
        if (channel.to_host) {
          done[node] = std::max(done[node], (2 * end.turn) + 1);
        } else {
          require_in_time(end);
        }
      }
      if (IsHostReceive(form) || IsHostSend(form)) continue;
      const Attr* token = form.find_attr(kTokenAttr);
      const End end =
          Take(ends.flows, std::string(token == nullptr ? body[node].name() : token->string()),
               body, node);
      require_in_time(end);
      done[node] = (2 * end.turn) + 2;
      CheckMirror(device.body[end.node].form(), body, node);
    }
    RequireNeeded(host, talkers);
  }

  void CheckMirror(const Form& device, const Graph& body, NodeId node) {
    const Form& host = body[node].form();
    const std::vector<const Function*> device_bodies = BodiesOf(body, device);
    const std::vector<const Function*> host_bodies = BodiesOf(body, host);
    if (device.op != host.op || device_bodies.size() != host_bodies.size()) {
      Refuse(body, node, Format("it does not mirror the device's {}", device.op));
    }
    for (size_t i = 0; i < host_bodies.size(); ++i) Check(*device_bodies[i], host_bodies[i]);
  }

  FormTable<bool> talks_;
  absl::flat_hash_set<std::string> seen_;
};

}  // namespace

void VerifyChannels(const Function& device, const Function* host) {
  Verifier().Check(device, host);
}

}  // namespace trestle::outside
