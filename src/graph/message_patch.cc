#include "graph/message_patch.h"

#include <google/protobuf/descriptor.h>
#include <google/protobuf/message.h>

#include <algorithm>
#include <ranges>
#include <string>
#include <utility>
#include <vector>

#include "base/string_map.h"
#include "base/wire.h"
#include "trestle/graph.pb.h"

namespace trestle {
namespace {

namespace pb = google::protobuf;

using Items = std::vector<std::string_view>;

struct Kind {
  std::string_view (*name)(std::string_view bytes);
  bool (*patch)(pb::Message& message, std::string_view before, std::string_view after);
};

// A field of messages that are worth keeping.
struct Part {
  int number;
  Kind kind;
};

bool Parse(pb::Message& message, std::string_view bytes) {
  return message.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()));
}

// For each item of `after` that has the name of one in `before`, their two indices. Both ascend.
std::vector<std::pair<int, int>> Match(const Items& before, const Items& after, const Kind& kind) {
  std::vector<std::pair<int, int>> matches;
  StringMap<int> indices;  // Not needed until an item is added or dropped.
  int next = 0;
  for (int to = 0; to < std::ssize(after) && next < std::ssize(before); ++to) {
    const std::string_view name = kind.name(after[to]);
    if (name != kind.name(before[next])) {
      if (indices.empty()) {
        indices.reserve(before.size() - next);
        for (int i = next; i < std::ssize(before); ++i) indices.emplace(kind.name(before[i]), i);
      }
      const auto found = indices.find(name);
      if (found == indices.end() || found->second < next) continue;
      next = found->second;
    }
    matches.emplace_back(next++, to);
  }
  return matches;
}

bool PatchItems(pb::Message& message, const Part& part, const Items& before, const Items& after) {
  const pb::Reflection& fields = *message.GetReflection();
  const pb::FieldDescriptor* field = message.GetDescriptor()->FindFieldByNumber(part.number);
  if (field == nullptr || field->message_type() == nullptr) return false;
  if (before == after) return true;
  if (!field->is_repeated()) {
    return before.size() <= 1 && after.size() == 1 &&
           part.kind.patch(*fields.MutableMessage(&message, field), before.empty() ? "" : before[0],
                           after[0]);
  }
  if (fields.FieldSize(message, field) != std::ssize(before)) return false;

  // The items that stay close ranks, and then spread out among blank ones.
  const std::vector<std::pair<int, int>> matches = Match(before, after, part.kind);
  const int kept = static_cast<int>(matches.size());
  const auto move = [&](int from, int to) {
    if (from != to) fields.SwapElements(&message, field, from, to);
  };
  for (int i = 0; i < kept; ++i) move(matches[i].first, i);
  for (size_t i = kept; i < before.size(); ++i) fields.RemoveLast(&message, field);
  for (size_t i = kept; i < after.size(); ++i) fields.AddMessage(&message, field);
  for (int i = kept - 1; i >= 0; --i) move(i, matches[i].second);

  auto match = matches.begin();
  for (int i = 0; i < std::ssize(after); ++i) {
    const bool is_new = match == matches.end() || match->second != i;
    const std::string_view old = is_new ? "" : before[(match++)->first];
    if (old == after[i]) continue;
    pb::Message& item = *fields.MutableRepeatedMessage(&message, field, i);
    if (!(is_new ? Parse(item, after[i]) : part.kind.patch(item, old, after[i]))) return false;
  }
  return true;
}

struct Split {
  Split(std::string_view message, absl::Span<const Part> parts) : items(parts.size()) {
    for (wire::Reader reader(message); reader.Next();) {
      const Part* part = std::ranges::find(parts, reader.key(),
                                           [](const Part& it) { return wire::Bytes(it.number); });
      if (part == parts.end()) {
        rest += reader.SkipField();
      } else {
        items[part - parts.begin()].push_back(reader.Bytes());
      }
    }
  }

  std::vector<Items> items;  // For each part.
  std::string rest;
};

bool PatchParts(pb::Message& message, std::string_view before, std::string_view after,
                absl::Span<const Part> parts) {
  if (before == after) return true;
  const Split from(before, parts);
  const Split to(after, parts);
  for (const auto& [part, old_items, new_items] : std::views::zip(parts, from.items, to.items)) {
    if (!PatchItems(message, part, old_items, new_items)) return false;
  }
  if (from.rest == to.rest) return true;
  const pb::Reflection& fields = *message.GetReflection();
  std::vector<const pb::FieldDescriptor*> present;
  fields.ListFields(message, &present);
  for (const pb::FieldDescriptor* field : present) {
    if (!std::ranges::contains(parts, field->number(), &Part::number)) {
      fields.ClearField(&message, field);
    }
  }
  fields.MutableUnknownFields(&message)->Clear();
  return message.MergeFromString(to.rest);
}

// A node's name, a function's signature, or the name in that.
std::string_view FirstField(std::string_view message) {
  wire::Reader reader(message);
  return reader.Next() && reader.key() == wire::Bytes(1) ? reader.Bytes() : "";
}

// Passes mostly add attributes, and those can be merged into the map.
bool PatchNode(pb::Message& node, std::string_view before, std::string_view after) {
  constexpr int kAttr = proto::NodeDef::kAttrFieldNumber;
  std::string entries;
  std::string_view unmatched = before;
  std::string_view last_key;
  for (wire::Reader reader(after); reader.Next();) {
    const bool is_attr = reader.key() == wire::Bytes(kAttr);
    if (is_attr) {
      const std::string_view key = FirstField(wire::Reader(reader).Bytes());
      if (key <= std::exchange(last_key, key)) return Parse(node, after);  // A key may repeat.
    }
    const std::string_view field = reader.SkipField();
    if (unmatched.starts_with(field)) {
      unmatched.remove_prefix(field.size());
    } else if (is_attr) {
      entries += field;
    } else {
      return Parse(node, after);
    }
  }
  const pb::FieldDescriptor* attrs = node.GetDescriptor()->FindFieldByNumber(kAttr);
  const bool merges = unmatched.empty() && attrs != nullptr && attrs->is_map();
  return merges ? node.MergeFromString(entries) : Parse(node, after);
}

constexpr Kind kNode = {FirstField, PatchNode};
constexpr Kind kFunction = {
    [](std::string_view function) { return FirstField(FirstField(function)); },
    [](pb::Message& function, std::string_view before, std::string_view after) {
      return PatchParts(function, before, after,
                        {{proto::FunctionDef::kNodeDefFieldNumber, kNode}});
    }};
constexpr Kind kLibrary = {
    FirstField, [](pb::Message& library, std::string_view before, std::string_view after) {
      return PatchParts(library, before, after,
                        {{proto::FunctionDefLibrary::kFunctionFieldNumber, kFunction}});
    }};

}  // namespace

bool PatchGraphDef(pb::Message& graph_def, std::string_view before, std::string_view after) try {
  return PatchParts(graph_def, before, after,
                    {{proto::GraphDef::kNodeFieldNumber, kNode},
                     {proto::GraphDef::kLibraryFieldNumber, kLibrary}});
} catch (const protozero::exception&) {
  return false;  // A body that nothing has read is left for protobuf to judge.
}

}  // namespace trestle
