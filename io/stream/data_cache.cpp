#include "shoal/io/stream/data_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <ctime>
#include <functional>
#include <random>

#include "shoal/framework/error.h"
#include "shoal/framework/suggest.h"
#include "shoal/io/stream/stored_file.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kIndexSuffix = ".shoal-index";
constexpr std::string_view kTextSuffix = ".shoal-text";
constexpr std::string_view kDraftSuffix = ".shoal-draft";
constexpr std::time_t kDay = std::time_t{24} * 3600;
constexpr std::time_t kEntryLifetime = 30 * kDay;
// Every entry is given this time of modification, so that any later write shows without reading it all.
constexpr std::time_t kSealedTime = 1'600'000'000;

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

bool can_be_written(fs::path folder) {
  while (access(folder.c_str(), F_OK) != 0 && folder.has_relative_path()) {
    folder = folder.parent_path();
  }
  std::error_code ignored;
  return fs::is_directory(folder, ignored) && access(folder.c_str(), W_OK | X_OK) == 0;
}

fs::path default_folder() {
  const fs::path given = variable("XDG_CACHE_HOME");
  fs::path own = (given.is_absolute() ? given : fs::path(variable("HOME")) / ".cache") / "shoal";
  if (own.is_absolute() && can_be_written(own)) {
    return own;
  }
  // Containers and compute nodes often have no home that can be written.
  std::error_code ignored;
  fs::path temporary = fs::temp_directory_path(ignored) / fmt::format("shoal-cache-{}", geteuid());
  struct stat status{};
  const bool is_foreign = lstat(temporary.c_str(), &status) == 0 && status.st_uid != geteuid();
  return is_foreign ? own : temporary;
}

std::string checksum_of(std::string_view contents) {
  return fmt::format("{:016x}", hash_of_bytes(contents));
}

void writing_to_cache(const fs::path& entry, const std::function<void()>& write) {
  try {
    write();
  } catch (const std::runtime_error& error) {
    fail("cannot write to the cache {} ({}); set data.cache to a folder that can be written and has room",
         printable(entry.parent_path().string()), error.what());
  }
}

}  // namespace

DataCache::Draft::Draft(DataCache& cache, fs::path entry) : entry_(std::move(entry)), path_(entry_) {
  std::random_device entropy;
  path_.replace_extension(fmt::format("{:08x}{:08x}{}", entropy(), entropy(), kDraftSuffix));
  writing_to_cache(entry_, [&] {
    cache.make_folder();
    file_.emplace(path_);
  });
}

DataCache::Draft::~Draft() {
  std::error_code ignored;
  fs::remove(path_, ignored);
}

void DataCache::Draft::append(std::string_view bytes) {
  writing_to_cache(entry_, [&] { file_->append(bytes); });
}

void DataCache::Draft::sync() {
  writing_to_cache(entry_, [&] { file_->sync(); });
}

void DataCache::Draft::commit() {
  writing_to_cache(entry_, [&] {
    file_.reset();
    const std::array<timespec, 2> times{{{0, UTIME_NOW}, {kSealedTime, 0}}};
    ensure(utimensat(AT_FDCWD, path_.c_str(), times.data(), 0) == 0, "a file's time cannot be set there");
    fs::rename(path_, entry_);
  });
}

DataCache::Scratch::Scratch(DataCache& cache) : path_(cache.folder_ / fmt::format("XXXXXX{}", kDraftSuffix)) {
  writing_to_cache(path_, [&] {
    cache.make_folder();
    std::string name = path_;
    descriptor_ = mkostemps(name.data(), static_cast<int>(kDraftSuffix.size()), O_CLOEXEC);
    ensure(descriptor_ >= 0, "{}", std::strerror(errno));
    unlink(name.c_str());
  });
}

DataCache::Scratch::~Scratch() {
  close(descriptor_);
}

void DataCache::Scratch::append(std::span<const std::byte> bytes) {
  writing_to_cache(path_, [&] {
    while (!bytes.empty()) {
      const ssize_t written = write(descriptor_, bytes.data(), bytes.size());
      ensure(written > 0 || errno == EINTR, "{}", std::strerror(errno));
      bytes = bytes.subspan(std::max<ssize_t>(written, 0));
    }
  });
}

void DataCache::Scratch::read(Index offset, std::span<std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = pread(descriptor_, bytes.data(), bytes.size(), offset);
    if (count > 0) {
      offset += count;
      bytes = bytes.subspan(count);
    } else if (count == 0 || errno != EINTR) {
      fail("cannot read back from the cache {} ({}); set data.cache to another folder",
           printable(path_.parent_path().string()),
           count == 0 ? "a file was cut short" : std::strerror(errno));
    }
  }
}

void DataCache::make_folder() {
  // It holds the user's data, so a new folder is private.
  if (fs::create_directories(folder_)) {
    fs::permissions(folder_, fs::perms::owner_all);
  }
  std::call_once(swept_, [&] { remove_unused(); });
}

DataCache::DataCache(const std::string& folder)
    : folder_(folder.empty() ? default_folder() : fs::path(folder)) {}

fs::path DataCache::entry(std::string_view key, Kind kind) const {
  return folder_ / checksum_of(key).append(kind == Kind::index ? kIndexSuffix : kTextSuffix);
}

bool DataCache::is_untouched(const fs::path& entry) {
  struct stat status{};
  if (stat(entry.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_mtime != kSealedTime) {
    return false;
  }
  const std::array<timespec, 2> times{{{0, UTIME_NOW}, {0, UTIME_OMIT}}};
  utimensat(AT_FDCWD, entry.c_str(), times.data(), 0);
  return true;
}

std::optional<std::string> DataCache::load(const fs::path& entry) {
  if (!is_untouched(entry)) {
    return std::nullopt;
  }
  std::string contents;
  try {
    const StoredFile file(entry);
    contents.resize(file.bytes());
    file.read(0, contents);
  } catch (const InputError&) {
    return std::nullopt;
  }
  const std::size_t size = contents.size() - std::min(contents.size(), checksum_of({}).size());
  const std::string checksum = contents.substr(size);
  contents.resize(size);
  return checksum == checksum_of(contents) ? std::optional(std::move(contents)) : std::nullopt;
}

void DataCache::store(const fs::path& entry, std::string_view contents) {
  Draft draft(*this, entry);
  draft.append(contents);
  draft.append(checksum_of(contents));
  draft.commit();
}

bool DataCache::owns(const fs::path& name) {
  const std::string suffix = name.extension();
  return suffix == kIndexSuffix || suffix == kTextSuffix || suffix == kDraftSuffix;
}

// A draft that has lain for a day belongs to a job that was killed.
void DataCache::remove_unused() const {
  const std::time_t now = std::time(nullptr);
  std::error_code ignored;
  for (const fs::directory_entry& file : fs::directory_iterator(folder_, ignored)) {
    struct stat status{};
    if (!owns(file.path()) || lstat(file.path().c_str(), &status) != 0) {
      continue;
    }
    const std::time_t lifetime = file.path().extension() == kDraftSuffix ? kDay : kEntryLifetime;
    if (now - std::max(status.st_atime, status.st_mtime) > lifetime) {
      fs::remove(file.path(), ignored);
    }
  }
}

}  // namespace shoal
