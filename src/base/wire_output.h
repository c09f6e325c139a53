// Writing protocol buffers without building them in memory. A message's length precedes it, so
// each message is described once, as a template: a small one runs on a Draft, and a large one on a
// Counter and then on a Stream.
#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <memory>
#include <protozero/varint.hpp>
#include <string>
#include <string_view>

#include "base/pages.h"
#include "base/wire.h"
#include "trestle/base/sink.h"

namespace trestle::wire {

class Counter {
 public:
  void Raw(std::string_view bytes) { size_ += bytes.size(); }
  void Number(uint64_t value) { size_ += ((std::bit_width(value | 1) * 9) + 64) / 64; }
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
  template <typename Write>
  void SmallMessage(int field, const Write& write) {
    Message(field, write);
  }
  size_t size() const { return size_; }

 private:
  size_t size_ = 0;
};

// Writes into a span in one pass, filling in each length afterwards. It gives up if the span is
// full.
class Draft {
 public:
  Draft(char* begin, char* end) : at_(begin), end_(end) {}

  void Raw(std::string_view bytes) {
    if (Fits(bytes.size())) at_ += bytes.copy(at_, bytes.size());
  }
  void Number(uint64_t value) {
    if (Fits(protozero::max_varint_length)) at_ += protozero::add_varint_to_buffer(at_, value);
  }
  template <typename Write>
  void Message(int field, const Write& write) {
    Number(Bytes(field));
    Number(0);  // Enough for most lengths.
    char* const start = at_;
    write(*this);
    if (!Fits(protozero::max_varint_length)) return;
    const size_t size = at_ - start;
    if (const int extra = protozero::length_of_varint(size) - 1; extra > 0) {
      std::memmove(start + extra, start, size);
      at_ += extra;
    }
    protozero::add_varint_to_buffer(start - 1, size);
  }
  // Null if it gave up.
  char* end() const { return at_ == end_ ? nullptr : at_; }

 private:
  bool Fits(size_t size) {
    if (size < static_cast<size_t>(end_ - at_)) [[likely]]
      return true;
    at_ = end_;
    return false;
  }

  char* at_;
  char* end_;
};

// Gathers small pieces in a buffer, and hands large ones straight to the sink.
class Stream {
 public:
  // Any longer piece is the writer's own bytes.
  static constexpr size_t kCapacity = size_t{128} << 10;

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
  // The same for a message that is likely to be small.
  template <typename Write>
  void SmallMessage(int field, const Write& write) {
    Draft draft(at_, at_ + room());
    draft.Message(field, write);
    if (draft.end() == nullptr) return Message(field, write);
    at_ = draft.end();
  }
  // Must end the writing.
  void Flush() {
    sink_({buffer_.get(), at_});
    at_ = buffer_.get();
  }

 private:
  size_t room() const { return buffer_.get() + kCapacity - at_; }

  Sink sink_;
  std::unique_ptr<char[]> buffer_;
  char* at_;
};

// `writer.Write(out)` describes the message.
template <typename Writer>
void WriteTo(Writer& writer, Sink sink) {
  Stream out(sink);
  writer.Write(out);
  out.Flush();
}

template <typename Writer>
std::string WriteToString(Writer& writer, size_t size) {
  std::string bytes;
  ReserveHuge(bytes, size);
  WriteTo(writer, [&](std::string_view piece) { bytes += piece; });
  return bytes;
}

// What comes before `size` bytes of a string or a message.
template <typename Out>
void WriteHeader(Out& out, int field, size_t size) {
  out.Number(Bytes(field));
  out.Number(size);
}

// A string field, from its pieces.
template <typename Out, typename... Pieces>
void WriteBytes(Out& out, int field, const Pieces&... pieces) {
  WriteHeader(out, field, (std::string_view(pieces).size() + ...));
  (out.Raw(pieces), ...);
}

template <typename Out>
void WriteNumber(Out& out, int field, uint64_t value) {
  out.Number(Varint(field));
  out.Number(value);
}

}  // namespace trestle::wire
