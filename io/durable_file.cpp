#include "shoal/io/durable_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "shoal/framework/error.h"

namespace shoal {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail_to(std::string_view action, const fs::path& path, int error) {
  fail("{}: cannot {}: {}", path.string(), action, std::generic_category().message(error));
}

// Returns an errno, or 0. Some file systems cannot sync a folder, and say so with EINVAL.
int sync_descriptor(int descriptor) {
  return ::fsync(descriptor) == 0 || errno == EINVAL ? 0 : errno;
}

}  // namespace

void sync_path(const fs::path& path) {
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) {
    fail_to("open", path, errno);
  }
  const int error = sync_descriptor(descriptor);
  ::close(descriptor);
  if (error != 0) {
    fail_to("sync", path, error);
  }
}

void replace_file(const fs::path& file, std::string_view contents) {
  const fs::path folder = fs::absolute(file).parent_path();
  const fs::path draft = folder / (".tmp-" + file.filename().string());
  std::error_code ignored;
  fs::remove(draft, ignored);
  try {
    AppendFile output(draft);
    output.append(contents);
    output.sync();
    if (::rename(draft.c_str(), file.c_str()) != 0) {
      fail_to("replace", file, errno);
    }
  } catch (const Error&) {
    fs::remove(draft, ignored);
    throw;
  }
  sync_path(folder);
}

DraftFile::DraftFile(const fs::path& file) {
  std::error_code error;
  // Such a link may lead to a file that a shell has opened, and holds earlier output.
  const fs::path folder = fs::absolute(file, error).parent_path();
  require(folder != "/dev" && folder != "/dev/fd" && !folder.string().starts_with("/proc/"),
          "{}: this is not a regular file, and cannot become one", file.string());
  file_ = fs::weakly_canonical(fs::absolute(file, error), error);
  require(!error, "{}: cannot write there: {}", file.string(), error.message());
  require(file_.has_filename() && (!fs::exists(file_, error) || fs::is_regular_file(file_, error)),
          "{}: this is not a regular file, and cannot become one", file.string());
  require(fs::is_directory(file_.parent_path(), error), "{}: there is no folder {}", file.string(),
          file_.parent_path().string());
  draft_ = file_.parent_path() / fmt::format(".tmp-{}-{}", ::getpid(), file_.filename().string());
  fs::remove(draft_, error);
}

DraftFile::~DraftFile() {
  std::error_code ignored;
  fs::remove(draft_, ignored);
}

void DraftFile::commit() {
  std::error_code absent;
  if (const fs::file_status earlier = fs::status(file_, absent); !absent) {
    fs::permissions(draft_, earlier.permissions(), absent);
  }
  sync_path(draft_);
  if (::rename(draft_.c_str(), file_.c_str()) != 0) {
    fail_to("replace", file_, errno);
  }
  sync_path(file_.parent_path());
}

AppendFile::AppendFile(fs::path path)
    : path_(std::move(path)),
      descriptor_(::open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) {
    fail_to("open", path_, errno);
  }
}

AppendFile::~AppendFile() {
  ::close(descriptor_);
}

void AppendFile::append(std::string_view record) {
  const off_t size_before = ::lseek(descriptor_, 0, SEEK_END);
  while (!record.empty()) {
    const ssize_t written = ::write(descriptor_, record.data(), record.size());
    if (written >= 0) {
      record.remove_prefix(static_cast<std::size_t>(written));
    } else if (errno != EINTR) {
      const int error = errno;
      const bool undone = ::ftruncate(descriptor_, size_before) == 0;
      fail_to(undone ? "write" : "write, or undo the attempt", path_, error);
    }
  }
}

void AppendFile::sync() {
  if (const int error = sync_descriptor(descriptor_); error != 0) {
    fail_to("sync", path_, error);
  }
}

}  // namespace shoal
