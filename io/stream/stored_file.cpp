#include "shoal/io/stream/stored_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "shoal/framework/error.h"
#include "shoal/framework/suggest.h"

namespace shoal {
namespace {

[[noreturn]] void refuse_to(std::string_view action, const std::string& path) {
  const int error = errno;
  refuse("cannot {} {}: {}", action, printable(path), std::generic_category().message(error));
}

Index nanoseconds(const timespec& time) {
  return static_cast<Index>(static_cast<std::uint64_t>(time.tv_sec) * 1'000'000'000U + time.tv_nsec);
}

}  // namespace

FileStamp stamp_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) {
    refuse_to("open", path);
  }
  require(S_ISREG(status.st_mode),
          "{}: rows are read more than once, so they must be in a regular file, not a pipe", printable(path));
  return {status.st_size, static_cast<Index>(status.st_ino), nanoseconds(status.st_mtim),
          nanoseconds(status.st_ctim)};
}

StoredFile::StoredFile(std::string path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) {
    refuse_to("open", path_);
  }
}

StoredFile::~StoredFile() {
  close(descriptor_);
}

Index StoredFile::bytes() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) {
    refuse_to("read", path_);
  }
  return status.st_size;
}

void StoredFile::read(Index offset, std::span<char> buffer) const {
  while (!buffer.empty()) {
    const ssize_t count = pread(descriptor_, buffer.data(), buffer.size(), offset);
    if (count > 0) {
      buffer = buffer.subspan(count);
      offset += count;
    } else if (count == 0) {
      refuse("{} is shorter than it was", printable(path_));
    } else if (errno != EINTR) {
      refuse_to("read", path_);
    }
  }
}

std::uint64_t StoredFile::hash_of_sample() const {
  constexpr Index kPlaces = 8;
  const Index size = bytes();
  const Index each = std::min<Index>(size, 4096);
  std::string sample(kPlaces * each, '\0');
  for (Index place = 0; place < kPlaces; ++place) {
    read((size - each) * place / (kPlaces - 1), std::span(sample).subspan(place * each, each));
  }
  return hash_of_bytes(sample);
}

std::uint64_t hash_of_bytes(std::string_view bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

}  // namespace shoal
