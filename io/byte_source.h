// Streams of bytes. None of them seeks, so a pipe reads like a file.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace shoal {

class ByteSource {
 public:
  explicit ByteSource(std::string name) : name_(std::move(name)) {}
  ByteSource(const ByteSource&) = delete;
  ByteSource& operator=(const ByteSource&) = delete;
  virtual ~ByteSource() = default;

  // Fills `buffer` and returns the number of bytes, which falls short only at the end of the stream.
  virtual std::size_t read(std::span<char> buffer) = 0;

  // The file's name, ready for messages.
  const std::string& name() const { return name_; }

 private:
  std::string name_;
};

// Shows the first bytes of a source without using them up.
class PeekedSource final : public ByteSource {
 public:
  explicit PeekedSource(std::unique_ptr<ByteSource> source);

  std::string_view head() const { return head_; }
  std::size_t read(std::span<char> buffer) override;

 private:
  std::unique_ptr<ByteSource> source_;
  std::string head_;
  std::size_t position_ = 0;
};

// Bytes in memory, which must outlive it.
class MemorySource final : public ByteSource {
 public:
  MemorySource(std::string name, std::string_view bytes) : ByteSource(std::move(name)), bytes_(bytes) {}

  std::size_t read(std::span<char> buffer) override {
    const std::size_t count = bytes_.copy(buffer.data(), buffer.size());
    bytes_.remove_prefix(count);
    return count;
  }

 private:
  std::string_view bytes_;
};

// A file's bytes as they are stored.
std::unique_ptr<ByteSource> open_file(const std::string& path);

}  // namespace shoal
