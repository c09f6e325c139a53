#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "trestle/base/sink.h"
#include "trestle/hlo/value.h"

namespace trestle::hlo {

struct ModuleData;

// A finished HLO module. It is immutable, so any number of threads may use it.
class Module {
 public:
  explicit Module(std::shared_ptr<const ModuleData> data) : data_(std::move(data)) {}

  std::string_view name() const;
  // The entry computation's parameters and result.
  std::vector<const Type*> parameters() const;
  const Type& result() const;
  // Those that are written out, in all computations.
  int64_t instruction_count() const;

  // A serialized HloModuleProto. Equal modules give equal bytes.
  std::string Serialize() const;
  void Serialize(Sink sink) const;
  // HLO text, as XLA's parser reads it.
  std::string ToText() const;

  // Derives every instruction's type again, and checks scopes, parameters and channels.
  // A module from a Builder passes unless Trestle is at fault.
  absl::Status Verify() const;

  const ModuleData& data() const { return *data_; }

 private:
  std::shared_ptr<const ModuleData> data_;
};

}  // namespace trestle::hlo
