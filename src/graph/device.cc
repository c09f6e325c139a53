#include "trestle/graph/device.h"

#include <algorithm>
#include <cctype>

#include "absl/strings/numbers.h"
#include "trestle/base/error.h"

namespace trestle {
namespace {

bool IsWord(std::string_view text) {
  return !text.empty() && std::isalpha(static_cast<unsigned char>(text.front())) != 0 &&
         std::ranges::all_of(text, [](unsigned char letter) {
           return std::isalnum(letter) != 0 || letter == '_' || letter == '-';
         });
}

bool ParseNumber(std::string_view text, std::optional<int>& number) {
  if (text == "*") return true;
  int value = 0;
  const bool parsed = absl::SimpleAtoi(std::string(text), &value);
  number = value;
  return parsed && value >= 0;
}

// Takes "TPU:2" or "TPU".
bool ParseTypeAndId(std::string_view text, DeviceName& name) {
  const size_t colon = text.find(':');
  const std::string_view type = text.substr(0, colon);
  if (type != "*") {
    if (!IsWord(type)) return false;
    name.type = type;
    if (type == "cpu") name.type = "CPU";
    if (type == "gpu") name.type = "GPU";
  }
  return colon == std::string_view::npos || ParseNumber(text.substr(colon + 1), name.id);
}

bool ParsePart(std::string_view part, DeviceName& name) {
  const size_t colon = part.find(':');
  if (colon == std::string_view::npos) return part.empty();
  const std::string_view key = part.substr(0, colon);
  const std::string_view value = part.substr(colon + 1);
  if (key == "replica") return ParseNumber(value, name.replica);
  if (key == "task") return ParseNumber(value, name.task);
  if (key != "job") return ParseTypeAndId(key == "device" ? value : part, name);
  if (value != "*") name.job = value;
  return value == "*" || IsWord(value);
}

}  // namespace

DeviceName DeviceName::Parse(std::string_view text) {
  DeviceName name;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::min(text.find('/', start), text.size());
    Require(ParsePart(text.substr(start, end - start), name),
            "\"{}\" is not a device name, such as /job:worker/replica:0/task:0/device:TPU:0", text);
    start = end + 1;
  }
  return name;
}

bool DeviceName::CompatibleWith(const DeviceName& other) const {
  return FilledFrom(other) == other.FilledFrom(*this);
}

DeviceName DeviceName::FilledFrom(const DeviceName& other) const {
  return {.job = job.empty() ? other.job : job,
          .replica = replica ? replica : other.replica,
          .task = task ? task : other.task,
          .type = type.empty() ? other.type : type,
          .id = id ? id : other.id};
}

std::string ToString(const DeviceName& name) {
  std::string text;
  if (!name.job.empty()) text += "/job:" + name.job;
  if (name.replica) text += Format("/replica:{}", *name.replica);
  if (name.task) text += Format("/task:{}", *name.task);
  if (!name.type.empty() || name.id) {
    text += Format("/device:{}:{}", name.type.empty() ? "*" : name.type,
                   name.id ? std::to_string(*name.id) : "*");
  }
  return text;
}

}  // namespace trestle
