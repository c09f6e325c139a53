// What a graph shares with the bodies of its functions.
#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "base/arena.h"
#include "base/string_map.h"
#include "trestle/graph/graph.h"

namespace trestle {

class FormCache;

// FunctionDef.resource_arg_unique_id, as an attribute of the argument.
inline constexpr std::string_view kResourceIdAttr = "_resource_arg_unique_id";

// A function, with the parts of its FunctionDef that Function does not show.
struct LibraryEntry {
  explicit LibraryEntry(Function empty) : function(std::move(empty)) {}

  Function function;
  std::string_view original;             // The FunctionDef as read; empty once it is edited.
  const Signature* signature = nullptr;  // Likewise.
  std::string problem;                   // Why the body was not read, if so.
  bool past_limit = false;
  std::atomic<bool> unread = false;  // A body is read when it is first asked for.
  std::string_view other_signature_fields;
  std::string_view other_fields;
};

// Holds the library, and makes attributes and forms. Its tables only avoid repeats: equal
// attributes or forms need not be one object. A copy therefore starts with empty tables and an
// arena of its own, and never touches what the original may be changing.
class Context {
 public:
  Context();
  Context(const Context& other);
  Context& operator=(const Context&) = delete;
  Context(Context&&) = delete;
  Context& operator=(Context&&) = delete;
  ~Context();

  Arena& arena() { return storage_->arena; }
  void KeepAlive(std::shared_ptr<const void> owner) {
    storage_->owners.push_back(std::move(owner));
  }
  std::shared_ptr<const void> storage() const { return storage_; }

  // `entry` is a serialized map entry. With `lasting`, it outlives the context and is not copied.
  const Attr& InternAttr(std::string_view entry, bool lasting);

  // `op` and `device` must outlive the context. Of attributes with one key, the last counts.
  const Form& NewForm(std::string_view op, std::string_view device, Attrs attrs);
  // The same for any strings, reusing an earlier form where there is one.
  const Form& InternForm(std::string_view op, std::string_view device, Attrs attrs);
  const Form& WithAttr(const Form& form, const Attr& attr);
  const Form& WithoutAttr(const Form& form, const Attr& attr);
  const Form& WithDevice(const Form& form, std::string_view device);

  // `op_list` is a serialized OpList that outlives the context.
  void AddSignatures(std::string_view op_list);

  // Its body may be unread.
  LibraryEntry* FindEntry(std::string_view name) const;
  // Threads that only read the graph may call this at once.
  const Function& WithBody(LibraryEntry& entry);
  // Must precede a change to the entry, since unread bodies may call it as the file has it.
  void BeforeChanging(const LibraryEntry& entry);
  // `name` is new, and outlives the context.
  LibraryEntry& AddEntry(std::string_view name);
  LibraryEntry& CopyEntry(const LibraryEntry& original, std::string_view name);
  void RemoveEntry(std::string_view name);
  std::string_view UniqueFunctionName(std::string_view name);
  // A removed entry leaves a null.
  const std::vector<std::unique_ptr<LibraryEntry>>& entries() const { return entries_; }

  // The rest of the GraphDef.
  struct Rest {
    std::vector<std::string_view> graph_fields;
    std::vector<std::string_view> library_fields;
    StringMap<std::string_view> gradients;
    int producer = 0;
    bool has_library = false;
  };
  Rest& rest() { return rest_; }

 private:
  struct Storage {
    Arena arena;
    std::vector<std::shared_ptr<const void>> owners;
  };
  using Edit = std::pair<const Form*, const void*>;

  std::string_view InternString(std::string_view text);
  const Signature* OpSignature(std::string_view op);
  const Signature& SignatureOf(const LibraryEntry& entry);
  const Form& Edited(const Form& form, Attrs attrs, std::string_view key);

  std::shared_ptr<Storage> storage_;
  uint32_t next_form_id_ = 0;
  Rest rest_;
  StringMap<std::string_view> added_op_defs_;
  std::vector<std::unique_ptr<LibraryEntry>> entries_;
  StringMap<size_t> entry_positions_;

  mutable std::mutex reading_;
  std::unique_ptr<FormCache> forms_of_bodies_;
  bool all_read_ = false;

  StringMap<int> function_suffixes_;
  StringMap<std::string_view> strings_;
  StringMap<const Signature*> signatures_;
  StringMap<const Attr*> attrs_;
  absl::flat_hash_map<absl::InlinedVector<const void*, 6>, const Form*> forms_;
  absl::flat_hash_map<Edit, const Form*> additions_;
  absl::flat_hash_map<Edit, const Form*> removals_;
};

}  // namespace trestle
