// The folder that keeps what a first pass made. Anything in it can be made again.
#pragma once

#include <filesystem>
#include <mutex>
#include <optional>
#include <span>
#include <string>

#include "shoal/framework/base.h"
#include "shoal/io/durable_file.h"

namespace shoal {

// Several threads, ranks and jobs may use one folder at a time.
class DataCache {
 public:
  enum class Kind : std::uint8_t { index, text };

  // An entry that is being written, and that nobody sees before it is whole. Failures are an Error that names
  // data.cache.
  class Draft {
   public:
    Draft(DataCache& cache, std::filesystem::path entry);
    Draft(const Draft&) = delete;
    Draft& operator=(const Draft&) = delete;
    ~Draft();

    void append(std::string_view bytes);
    // For an entry that is not checked as a whole when it is opened, so that it is whole after a power cut
    // too.
    void sync();
    // Replaces the entry.
    void commit();

   private:
    std::filesystem::path entry_;
    std::filesystem::path path_;
    std::optional<AppendFile> file_;
  };

  // A file with no name, which goes when the process does, however it ends. Failures are as a draft's.
  class Scratch {
   public:
    explicit Scratch(DataCache& cache);
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;
    ~Scratch();

    void append(std::span<const std::byte> bytes);
    void read(Index offset, std::span<std::byte> bytes) const;

   private:
    std::filesystem::path path_;
    int descriptor_ = -1;
  };

  // With no folder it is the user's, or else a temporary one. Nothing is made before the first draft.
  explicit DataCache(const std::string& folder);

  std::filesystem::path entry(std::string_view key, Kind kind) const;

  // Whether an entry exists that nothing has written to since its commit. It then counts as used today.
  static bool is_untouched(const std::filesystem::path& entry);

  // For small entries, with a checksum. Nothing if it is absent or damaged.
  static std::optional<std::string> load(const std::filesystem::path& entry);
  void store(const std::filesystem::path& entry, std::string_view contents);

  // Whether a file of this name belongs to a cache.
  static bool owns(const std::filesystem::path& name);

 private:
  void make_folder();
  void remove_unused() const;

  std::filesystem::path folder_;
  std::once_flag swept_;
};

}  // namespace shoal
