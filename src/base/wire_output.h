// Writing protocol buffers without building them in memory. A message's length precedes it, so
// each message is described once, as a template, and run on a Counter and then on a Stream.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>
#include <protozero/varint.hpp>
#include <string_view>

#include "base/wire.h"
#include "trestle/base/sink.h"

namespace trestle::wire {

class Counter {
 public:
  void Raw(std::string_view bytes) { size_ += bytes.size(); }
  void Number(uint64_t value) { size_ += value < 0x80 ? 1 : protozero::length_of_varint(value); }
  template <typename Write>
  void Message(int field, const Write& write) {
    const size_t start = size_;
    write(*this);
    Number(size_ - start);
    Number(Bytes(field));
  }
  // For a message whose size is known already.
  template <typename Write>
  void Message(int field, size_t size, const Write& /*write*/) {
    Number(Bytes(field));
    Number(size);
    size_ += size;
  }
  size_t size() const { return size_; }

 private:
  size_t size_ = 0;
};

// Gathers small pieces in a buffer, and hands large ones straight to the sink.
class Stream {
 public:
  explicit Stream(Sink sink) : sink_(sink), buffer_(new char[kCapacity]), at_(buffer_.get()) {}

  void Raw(std::string_view bytes) {
    if (bytes.size() > room()) [[unlikely]] {
      Flush();
      if (bytes.size() > kCapacity) return sink_(bytes);
    }
    at_ += bytes.copy(at_, bytes.size());
  }
  void Number(uint64_t value) {
    if (room() < protozero::max_varint_length) [[unlikely]]
      Flush();
    at_ += protozero::add_varint_to_buffer(at_, value);
  }
  template <typename Write>
  void Message(int field, const Write& write) {
    Counter counter;
    write(counter);
    Message(field, counter.size(), write);
  }
  template <typename Write>
  void Message(int field, size_t size, const Write& write) {
    Number(Bytes(field));
    Number(size);
    write(*this);
  }
  // Must end the writing.
  void Flush() {
    sink_({buffer_.get(), at_});
    at_ = buffer_.get();
  }

 private:
  static constexpr size_t kCapacity = size_t{128} << 10;
  size_t room() const { return buffer_.get() + kCapacity - at_; }

  Sink sink_;
  std::unique_ptr<char[]> buffer_;
  char* at_;
};

// A string field, from its pieces.
template <typename Out, typename... Pieces>
void WriteBytes(Out& out, int field, const Pieces&... pieces) {
  out.Number(Bytes(field));
  out.Number((std::string_view(pieces).size() + ...));
  (out.Raw(pieces), ...);
}

template <typename Out>
void WriteNumber(Out& out, int field, uint64_t value) {
  out.Number(Varint(field));
  out.Number(value);
}

}  // namespace trestle::wire
