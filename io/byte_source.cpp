#include "shoal/io/byte_source.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "shoal/framework/error.h"
#include "shoal/framework/suggest.h"

namespace shoal {
namespace {

constexpr std::size_t kHeadBytes = 512;

class FileSource final : public ByteSource {
 public:
  explicit FileSource(const std::string& path)
      : ByteSource(printable(path)), descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0) {
      refuse("cannot open {}: {}", name(), std::generic_category().message(errno));
    }
  }

  ~FileSource() override { close(descriptor_); }

  std::size_t read(std::span<char> buffer) override {
    std::size_t filled = 0;
    while (filled < buffer.size()) {
      const ssize_t count = ::read(descriptor_, buffer.data() + filled, buffer.size() - filled);
      if (count == 0) {
        break;
      }
      if (count > 0) {
        filled += static_cast<std::size_t>(count);
      } else if (errno != EINTR) {
        refuse("cannot read {}: {}", name(), std::generic_category().message(errno));
      }
    }
    return filled;
  }

 private:
  int descriptor_;
};

}  // namespace

PeekedSource::PeekedSource(std::unique_ptr<ByteSource> source)
    : ByteSource(source->name()), source_(std::move(source)), head_(kHeadBytes, '\0') {
  head_.resize(source_->read(head_));
}

std::size_t PeekedSource::read(std::span<char> buffer) {
  const std::size_t from_head = head_.copy(buffer.data(), buffer.size(), position_);
  position_ += from_head;
  return from_head + source_->read(buffer.subspan(from_head));
}

std::unique_ptr<ByteSource> open_file(const std::string& path) {
  return std::make_unique<FileSource>(path);
}

}  // namespace shoal
