#include "shoal/io/tensorboard_records.h"

#include <algorithm>
#include <array>
#include <bit>
#include <limits>
#include <string_view>

namespace shoal::tensorboard {
namespace {

// The numbers of fields, from TensorFlow's event.proto and summary.proto.
constexpr int kEventWallTime = 1;
constexpr int kEventStep = 2;
constexpr int kEventFileVersion = 3;
constexpr int kEventSummary = 5;
constexpr int kEventSessionLog = 7;
constexpr int kSessionLogStatus = 1;
constexpr int kSummaryValue = 1;
constexpr int kValueTag = 1;
constexpr int kValueSimpleValue = 2;

constexpr Index kStatusStart = 1;

template <class T>
std::string bytes_of(T value) {
  static_assert(std::endian::native == std::endian::little);
  const auto bytes = std::bit_cast<std::array<char, sizeof(T)>>(value);
  return {bytes.begin(), bytes.end()};
}

class Message {
 public:
  void add(int field, Index value) {
    add_key(field, Wire::varint);
    add_varint(static_cast<std::uint64_t>(value));
  }

  void add(int field, float value) {
    add_key(field, Wire::fixed32);
    bytes_ += bytes_of(value);
  }

  void add(int field, double value) {
    add_key(field, Wire::fixed64);
    bytes_ += bytes_of(value);
  }

  void add(int field, std::string_view text_or_message) {
    add_key(field, Wire::sized);
    add_varint(text_or_message.size());
    bytes_ += text_or_message;
  }

  const std::string& bytes() const { return bytes_; }

 private:
  enum class Wire : std::uint8_t { varint = 0, fixed64 = 1, sized = 2, fixed32 = 5 };

  void add_key(int field, Wire wire) { add_varint(field << 3 | static_cast<int>(wire)); }

  void add_varint(std::uint64_t value) {
    for (; value >= 0x80; value >>= 7) {
      bytes_ += static_cast<char>(value | 0x80);
    }
    bytes_ += static_cast<char>(value);
  }

  std::string bytes_;
};

constexpr std::array<std::uint32_t, 256> make_crc_table() {
  constexpr std::uint32_t kCastagnoliReflected = 0x82f63b78;
  std::array<std::uint32_t, 256> table{};
  for (std::uint32_t byte = 0; byte < table.size(); ++byte) {
    std::uint32_t remainder = byte;
    for (int bit = 0; bit < 8; ++bit) {
      remainder = (remainder >> 1) ^ ((remainder & 1) != 0 ? kCastagnoliReflected : 0);
    }
    table[byte] = remainder;
  }
  return table;
}

std::uint32_t masked_crc32c(std::string_view bytes) {
  static constexpr std::array<std::uint32_t, 256> kTable = make_crc_table();
  constexpr std::uint32_t kMaskOffset = 0xa282ead8;
  std::uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc = kTable[(crc ^ static_cast<std::uint8_t>(byte)) & 0xff] ^ (crc >> 8);
  }
  return std::rotr(~crc, 15) + kMaskOffset;
}

std::string record_of(const Message& event) {
  const std::string length = bytes_of(std::uint64_t{event.bytes().size()});
  return length + bytes_of(masked_crc32c(length)) + event.bytes() + bytes_of(masked_crc32c(event.bytes()));
}

}  // namespace

std::string opening_records() {
  Message version;
  version.add(kEventFileVersion, "brain.Event:2");
  // A start voids every point from its own step on, which is 0.
  Message status;
  status.add(kSessionLogStatus, kStatusStart);
  Message start;
  start.add(kEventSessionLog, status.bytes());
  return record_of(version) + record_of(start);
}

std::string scalars_record(Index step, double time,
                           const std::vector<std::pair<std::string, double>>& scalars) {
  constexpr double kLargest = std::numeric_limits<float>::max();
  Message summary;
  for (const auto& [tag, number] : scalars) {
    Message value;
    value.add(kValueTag, tag);
    value.add(kValueSimpleValue, static_cast<float>(std::clamp(number, -kLargest, kLargest)));
    summary.add(kSummaryValue, value.bytes());
  }
  Message event;
  event.add(kEventWallTime, time);
  event.add(kEventStep, step);
  event.add(kEventSummary, summary.bytes());
  return record_of(event);
}

}  // namespace shoal::tensorboard
