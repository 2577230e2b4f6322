#include "shoal/io/folder_lock.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <random>
#include <sstream>

#include "shoal/comm/host_name.h"
#include "shoal/framework/error.h"
#include "shoal/framework/suggest.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kBeat(1);
constexpr std::size_t kMostBytes = 1024;

// The first line of the file. The second counts the beats.
struct Owner {
  std::string host = "unknown";
  std::string realm;  // Within which process numbers mean the same: one boot, and one namespace.
  long process = 0;
  std::string birth;  // Tells it from a later process of that number.

  static Owner in(const std::string& contents) {
    Owner owner;
    std::istringstream(contents) >> owner.host >> owner.realm >> owner.process >> owner.birth;
    return owner;
  }

  std::string describe() const { return fmt::format("process {} on {}", process, printable(host)); }
};

// Empty if there is no such process, or only its remains.
std::string birth_of(long process) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", process)), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  constexpr int kFromStateToStart = 19;
  std::string state;
  std::string field;
  fields >> state;
  for (int i = 0; i < kFromStateToStart; ++i) {
    fields >> field;
  }
  return fields && state != "Z" && state != "X" ? field : "";
}

// Another user's processes may be hidden, and a copy of the folder has a lock that nobody holds.
std::string this_realm(const fs::path& folder) {
  struct stat status{};
  ::stat(folder.c_str(), &status);
  std::string boot;
  std::ifstream("/proc/sys/kernel/random/boot_id") >> boot;
  std::error_code ignored;
  return fmt::format("{}/{}/{}/{}:{}", boot, fs::read_symlink("/proc/self/ns/pid", ignored).string(),
                     getuid(), status.st_dev, status.st_ino);
}

// Nothing if the file is absent. It is opened afresh, which makes a network file system look again.
std::optional<std::string> read_lock(const fs::path& file) {
  const int descriptor = ::open(file.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0 && errno == ENOENT) {
    return {};
  }
  std::string contents(kMostBytes, '\0');
  const ssize_t length = descriptor < 0 ? -1 : ::read(descriptor, contents.data(), contents.size());
  const int error = errno;
  ::close(descriptor);
  require(length >= 0, "{}: cannot read: {}", file.string(), std::generic_category().message(error));
  contents.resize(static_cast<std::size_t>(length));
  return contents;
}

// In place and at one length, so that it needs no more room on a full disk. Returns an errno, or 0.
int write_lock(const fs::path& file, int flags, const std::string& owner, std::uint64_t beats) {
  const int descriptor = ::open(file.c_str(), O_WRONLY | O_CLOEXEC | flags, 0666);
  if (descriptor < 0) {
    return errno;
  }
  const std::string contents = fmt::format("{}{:020}\n", owner, beats);
  const int error = ::write(descriptor, contents.data(), contents.size()) < 0 ? errno : 0;
  return ::close(descriptor) != 0 && error == 0 ? errno : error;
}

[[noreturn]] void refuse_sharing(const fs::path& file, const Owner& owner) {
  refuse("{}: another job is writing this folder ({}); end it first, or choose another folder",
         file.parent_path().string(), owner.describe());
}

}  // namespace

FolderLock::FolderLock(const fs::path& folder, double patience)
    : file_(file_in(folder)),
      owner_(fmt::format("{} {} {} {} {:08x}\n", host_name(), this_realm(folder), getpid(),
                         birth_of(getpid()), std::random_device()())) {
  while (!create()) {
    remove_if_stale(patience);
  }
  heart_.emplace(kBeat, [this] { renew(); });
}

FolderLock::~FolderLock() {
  heart_.reset();
  renew();
  if (!is_lost_) {
    std::error_code ignored;
    fs::remove(file_, ignored);
  }
}

bool FolderLock::create() {
  const int error = write_lock(file_, O_CREAT | O_EXCL, owner_, beats_);
  if (error != 0 && error != EEXIST) {
    std::error_code ignored;
    fs::remove(file_, ignored);
    refuse("{}: cannot write: {}", file_.string(), std::generic_category().message(error));
  }
  return error == 0;
}

void FolderLock::remove_if_stale(double patience) const {
  const std::optional<std::string> seen = read_lock(file_);
  if (!seen) {
    std::error_code ignored;
    require(!fs::is_symlink(file_, ignored), "{}: this is a broken link; remove it", file_.string());
    return;
  }
  const Owner owner = Owner::in(*seen);
  const bool is_near = owner.realm == this_realm(file_.parent_path()) && owner.host == host_name() &&
                       !birth_of(getpid()).empty();
  if (is_near && birth_of(owner.process) == owner.birth) {
    refuse_sharing(file_, owner);
  }
  if (!is_near) {
    fmt::print(stderr, "{} was locked by {}; watching for up to {} s whether that still runs\n",
               file_.parent_path().string(), owner.describe(), patience);
  }
  constexpr std::chrono::duration<double> kGlance(0.1);
  for (int glance = 0; !is_near && glance < patience / kGlance.count(); ++glance) {
    std::this_thread::sleep_for(kGlance);
    const std::optional<std::string> now = read_lock(file_);
    if (!now) {
      return;
    }
    if (now != seen) {
      refuse_sharing(file_, Owner::in(*now));
    }
  }
  // Another job may have come to the same end, and put its own lock there by now.
  const fs::path taken = fmt::format("{}-{:08x}", file_.string(), std::random_device()());
  std::error_code error;
  fs::rename(file_, taken, error);
  require(!error || error == std::errc::no_such_file_or_directory, "{}: cannot remove: {}", file_.string(),
          error.message());
  if (const std::optional<std::string> got = read_lock(taken); got && got != seen) {
    fs::rename(taken, file_, error);
    refuse_sharing(file_, Owner::in(*got));
  }
  fs::remove(taken, error);
}

// A lock that is gone may have been taken by a job that has ended since. One that cannot be read for the
// moment stays this process's.
void FolderLock::renew() {
  const std::scoped_lock lock(mutex_);
  try {
    std::optional<std::string> contents = is_lost_ ? std::nullopt : read_lock(file_);
    // A job that has moved it by mistake puts it back.
    if (!contents && !is_lost_) {
      std::this_thread::sleep_for(kBeat);
      contents = read_lock(file_);
    }
    is_lost_ = !contents || !contents->starts_with(owner_);
    if (!is_lost_) {
      write_lock(file_, 0, owner_, ++beats_);
    }
  } catch (const InputError&) {
    return;
  }
}

void FolderLock::ensure_held() {
  renew();
  ensure(!is_lost_,
         "{}: this is no longer the run's lock: it was removed, or another job took the folder over while "
         "this one stood still",
         file_.string());
}

}  // namespace shoal
