#include "graph/context.h"

#include <algorithm>

#include "base/memo.h"
#include "base/wire.h"
#include "graph/attr_wire.h"
#include "graph/body_reader.h"
#include "graph/form.h"
#include "graph/reader.h"
#include "graph/signature_table.h"
#include "trestle/graph.pb.h"

namespace trestle {
namespace {

using AttrList = absl::InlinedVector<const Attr*, 12>;

// Larger ones are mostly weights, which seldom repeat and would be slow to hash.
constexpr size_t kLargestSharedAttr = 1024;
// There, nodes with equal attributes have been given one form already.
constexpr size_t kLargestSharedInFile = 64;

bool KeyBefore(const Attr* a, const Attr* b) { return a->key() < b->key(); }

bool NamesFunction(const Attr* attr) {
  return std::ranges::any_of(attr->callees(),
                             [](const FunctionName& callee) { return !callee.name.empty(); });
}

// Sorted by key, so that the order of a map in the file does not show in ours.
AttrList SortedAndUnique(Attrs attrs) {
  AttrList sorted(attrs.begin(), attrs.end());
  const auto same_key = [](const Attr* a, const Attr* b) { return a->key() == b->key(); };
  std::ranges::sort(sorted, KeyBefore);
  if (std::ranges::adjacent_find(sorted, same_key) != sorted.end()) {
    sorted.assign(attrs.rbegin(), attrs.rend());
    std::ranges::stable_sort(sorted, KeyBefore);
    sorted.erase(std::unique(sorted.begin(), sorted.end(), same_key), sorted.end());
  }
  return sorted;
}

}  // namespace

Context::Context() : storage_(std::make_shared<Storage>()) {}

Context::Context(const Context& other)
    : storage_(std::make_shared<Storage>()),
      rest_(other.rest_),
      added_op_defs_(other.added_op_defs_) {
  const std::scoped_lock lock(other.reading_);
  next_form_id_ = other.next_form_id_;  // NOLINT(*-prefer-member-initializer): needs the lock.
  KeepAlive(other.storage_);
  for (const auto& entry : other.entries_) {
    if (entry) CopyEntry(*entry, entry->function.name);
  }
}

Context::~Context() = default;

std::string_view Context::InternString(std::string_view text) {
  if (const auto found = strings_.find(text); found != strings_.end()) return found->second;
  text = arena().Keep(text);
  strings_.emplace(text, text);
  return text;
}

const Attr& Context::InternAttr(std::string_view entry, bool lasting) {
  const bool shared = entry.size() <= (lasting ? kLargestSharedInFile : kLargestSharedAttr);
  if (shared) {
    if (const auto found = attrs_.find(entry); found != attrs_.end()) return *found->second;
  }
  if (!lasting) entry = arena().Keep(entry);
  const Attr& attr = AttrDecoder(arena()).Entry(entry);
  if (shared) WithRoom(attrs_).emplace(entry, &attr);
  return attr;
}

void Context::AddSignatures(std::string_view op_list) {
  for (wire::Reader reader(op_list); reader.Next();) {
    if (reader.key() != wire::Bytes(proto::OpList::kOpFieldNumber)) {
      reader.skip();
      continue;
    }
    const std::string_view op_def = reader.Bytes();
    added_op_defs_[DecodeSignature(op_def, arena()).name] = op_def;
  }
}

const Signature* Context::OpSignature(std::string_view op) {
  const auto [slot, is_new] = signatures_.try_emplace(op, nullptr);
  if (!is_new) return slot->second;
  slot->second = BuiltInSignature(op);
  if (slot->second != nullptr) return slot->second;
  const auto added = added_op_defs_.find(op);
  if (added == added_op_defs_.end()) return nullptr;
  return slot->second = &DecodeSignature(added->second, arena());
}

const Signature& Context::SignatureOf(const LibraryEntry& entry) {
  if (entry.signature != nullptr) return *entry.signature;
  const Function& function = entry.function;
  const auto inputs = arena().NewArray<Signature::Arg>(function.arguments.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    inputs[i] = {.name = function.body[function.arguments[i]].name(),
                 .type = function.argument_type(i)};
  }
  const auto outputs = arena().NewArray<Signature::Arg>(function.results.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    outputs[i] = {.name = function.results[i].name, .type = function.result_type(i)};
  }
  return *arena().New(Signature{
      .name = function.name, .inputs = inputs, .outputs = outputs, .stateful = function.stateful});
}

const Form& Context::NewForm(std::string_view op, std::string_view device, Attrs attrs) {
  Form& form = *arena().New(Form{.op = op,
                                 .device = device,
                                 .attrs = arena().Copy(SortedAndUnique(attrs)),
                                 .signature = OpSignature(op),
                                 .id = next_form_id_++});
  if (form.signature == nullptr) {
    if (const LibraryEntry* callee = FindEntry(op)) {
      form.signature = &SignatureOf(*callee);
      form.is_call = true;
    }
  }
  form.has_callees = form.is_call || std::ranges::any_of(form.attrs, NamesFunction);
  ResolveTypes(form, arena());
  return form;
}

const Form& Context::InternForm(std::string_view op, std::string_view device, Attrs attrs) {
  op = InternString(op);
  device = InternString(device);
  // A function's signature may change, so calls are not remembered.
  if (OpSignature(op) == nullptr) return NewForm(op, device, attrs);
  absl::InlinedVector<const void*, 6> key = {op.data(), device.data()};
  key.insert(key.end(), attrs.begin(), attrs.end());
  const Form*& form = WithRoom(forms_)[key];
  if (form == nullptr) form = &NewForm(op, device, attrs);
  return *form;
}

const Form& Context::Edited(const Form& form, Attrs attrs, std::string_view key) {
  const bool in_signature =
      form.signature != nullptr &&
      std::ranges::contains(form.signature->attrs, key, &Signature::AttrRule::name);
  Form& edited = *arena().New(form);
  edited.id = next_form_id_++;
  edited.attrs = arena().Copy(attrs);
  edited.has_callees = form.is_call || std::ranges::any_of(attrs, NamesFunction);
  if (in_signature) ResolveTypes(edited, arena());
  return edited;
}

const Form& Context::WithAttr(const Form& form, const Attr& attr) {
  const Form*& result = WithRoom(additions_)[{&form, &attr}];
  if (result != nullptr) return *result;
  AttrList attrs(form.attrs.begin(), form.attrs.end());
  auto* const place = std::lower_bound(attrs.begin(), attrs.end(), &attr, KeyBefore);
  if (place != attrs.end() && (*place)->key() == attr.key()) {
    *place = &attr;
  } else {
    attrs.insert(place, &attr);
  }
  return *(result = &Edited(form, attrs, attr.key()));
}

const Form& Context::WithoutAttr(const Form& form, const Attr& attr) {
  const Form*& result = WithRoom(removals_)[{&form, &attr}];
  if (result != nullptr) return *result;
  AttrList attrs(form.attrs.begin(), form.attrs.end());
  attrs.erase(std::ranges::find(attrs, &attr));
  return *(result = &Edited(form, attrs, attr.key()));
}

const Form& Context::WithDevice(const Form& form, std::string_view device) {
  device = InternString(device);
  const Form*& result = WithRoom(additions_)[{&form, device.data()}];
  if (result != nullptr) return *result;
  Form& moved = *arena().New(form);
  moved.id = next_form_id_++;
  moved.device = device;
  return *(result = &moved);
}

LibraryEntry* Context::FindEntry(std::string_view name) const {
  const auto found = entry_positions_.find(name);
  return found == entry_positions_.end() ? nullptr : entries_[found->second].get();
}

const Function& Context::WithBody(LibraryEntry& entry) {
  if (!entry.unread) return entry.function;
  const std::scoped_lock lock(reading_);
  if (!forms_of_bodies_) forms_of_bodies_ = std::make_unique<FormCache>();
  if (entry.unread) ReadFunctionBody(entry, *forms_of_bodies_);
  entry.unread = false;
  return entry.function;
}

void Context::BeforeChanging(const LibraryEntry& entry) {
  if (entry.original.empty() || std::exchange(all_read_, true)) return;
  for (const auto& each : entries_) {
    if (each) WithBody(*each);
  }
}

LibraryEntry& Context::AddEntry(std::string_view name) {
  entry_positions_[name] = entries_.size();
  return *entries_.emplace_back(std::make_unique<LibraryEntry>(Function{name, Graph(this, name)}));
}

LibraryEntry& Context::CopyEntry(const LibraryEntry& original, std::string_view name) {
  LibraryEntry& copy = AddEntry(name);
  const Function& from = original.function;
  Function& to = copy.function;
  to.body.CopyTables(from.body);
  to.arguments = from.arguments;
  to.results = from.results;
  to.control_results = from.control_results;
  to.attrs = from.attrs;
  to.stateful = from.stateful;
  copy.problem = original.problem;
  copy.past_limit = original.past_limit;
  copy.unread = original.unread.load();
  copy.other_signature_fields = original.other_signature_fields;
  copy.other_fields = original.other_fields;
  if (name == from.name) {
    copy.original = original.original;
    copy.signature = original.signature;
  }
  return copy;
}

void Context::RemoveEntry(std::string_view name) {
  const LibraryEntry* entry = FindEntry(name);
  if (entry == nullptr) return;
  BeforeChanging(*entry);
  entries_[entry_positions_.extract(name).mapped()].reset();
}

std::string_view Context::UniqueFunctionName(std::string_view name) {
  const std::string_view stem = InternString(name);
  std::string unique(stem);
  // A function may not share an op's name either.
  while (FindEntry(unique) != nullptr || BuiltInSignature(unique) != nullptr) {
    unique = Format("{}_{}", stem, ++function_suffixes_[stem]);
  }
  return InternString(unique);
}

}  // namespace trestle
