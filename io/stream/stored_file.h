// A regular file that is read at any offset.
#pragma once

#include <span>
#include <string>

#include "shoal/framework/base.h"

namespace shoal {

// What the file system says about a file. Times are in nanoseconds.
struct FileStamp {
  Index bytes = 0;
  Index inode = 0;
  Index modified = 0;
  Index changed = 0;  // Also by chmod or a new link, but no program can set it back.

  bool has_contents_of(const FileStamp& other) const {
    return bytes == other.bytes && inode == other.inode && modified == other.modified;
  }
};

// An InputError unless it is a regular file.
FileStamp stamp_of(const std::string& path);

// Failures are an InputError that names the file.
class StoredFile {
 public:
  explicit StoredFile(std::string path);
  StoredFile(const StoredFile&) = delete;
  StoredFile& operator=(const StoredFile&) = delete;
  ~StoredFile();

  Index bytes() const;
  // The file must have all of these.
  void read(Index offset, std::span<char> buffer) const;
  // Of a few places spread over the file.
  std::uint64_t hash_of_sample() const;

 private:
  std::string path_;
  int descriptor_;
};

std::uint64_t hash_of_bytes(std::string_view bytes);

}  // namespace shoal
