#include "shoal/engine/doctor/folder_check.h"

#include <array>
#include <cstdlib>
#include <cstring>
#include <fstream>

#include "shoal/framework/device.h"
#include "shoal/framework/error.h"
#include "shoal/io/durable_file.h"

namespace shoal::doctor {
namespace {

namespace fs = std::filesystem;

// Each of its steps runs on all ranks, once the one before has passed on all.
class Trial {
 public:
  Trial(Communicator& ranks, fs::path folder) : ranks_(ranks), folder_(std::move(folder)) {}

  Finding run() {
    std::string name;
    const std::string errors = errors_of(ranks_, [&] { name = ranks_.rank() == 0 ? make_subfolder() : ""; });
    if (!errors.empty()) {
      return {Status::failed, "folder", errors, "Name a folder that exists, and that you may write to."};
    }
    broadcast(ranks_, name, 0);
    subfolder_ = folder_ / name;
    const Finding finding = take_steps();
    if (ranks_.rank() == 0) {
      std::error_code ignored;
      fs::remove_all(subfolder_, ignored);
    }
    return finding;
  }

 private:
  struct Step {
    void (Trial::*work)() const;
    const char* advice;
  };

  Finding take_steps() const {
    constexpr std::array<Step, 4> kSteps{{
        {&Trial::find_subfolder, "Take a folder on a file system that all hosts mount at the same path."},
        {&Trial::write_own_file, "Check the free space, the quota and the permissions on those hosts."},
        {&Trial::make_link, "Checkpoints need symbolic links: take another file system."},
        {&Trial::read_other_files,
         "The hosts must see each other's writes at once: check the mount's caching."},
    }};
    for (const Step& step : kSteps) {
      if (const std::string errors = errors_of(ranks_, [&] { (this->*step.work)(); }); !errors.empty()) {
        return {Status::failed, "folder", errors, step.advice};
      }
    }
    std::error_code error;
    const fs::space_info space = fs::space(folder_, error);
    const Index free_bytes = error ? 0 : static_cast<Index>(space.available);
    return {Status::ok,
            "folder",
            fmt::format("all ranks share {}, write to it and follow its links; {} are free", folder_.string(),
                        describe_bytes(free_bytes)),
            "",
            {{"free_bytes", static_cast<double>(free_bytes)}}};
  }

  std::string make_subfolder() const {
    std::string path = (folder_ / ".shoal-doctor-XXXXXX").string();
    if (mkdtemp(path.data()) == nullptr) {
      fail("{}: cannot write there: {}", folder_.string(), std::strerror(errno));
    }
    return fs::path(path).filename().string();
  }

  void find_subfolder() const {
    std::error_code ignored;
    ensure(fs::is_directory(subfolder_, ignored), "{} does not show what rank 0 has put there",
           folder_.string());
  }

  void write_own_file() const {
    const std::string name = std::to_string(ranks_.rank());
    replace_file(subfolder_ / name, name);
  }

  void make_link() const {
    if (ranks_.rank() != 0) {
      return;
    }
    std::error_code error;
    fs::create_directory_symlink(".", subfolder_ / "draft", error);
    if (!error) {
      fs::rename(subfolder_ / "draft", subfolder_ / "link", error);
    }
    ensure(!error, "{}: cannot make a symbolic link there: {}", folder_.string(), error.message());
  }

  // Rank 0 reads all, and the others its file, which keeps the work linear.
  void read_other_files() const {
    for (int writer = 0; writer < (ranks_.rank() == 0 ? ranks_.size() : 1); ++writer) {
      const std::string name = std::to_string(writer);
      std::string contents;
      std::ifstream(subfolder_ / "link" / name) >> contents;
      ensure(contents == name, "{}: cannot read, through a link, what rank {} wrote", folder_.string(),
             writer);
    }
  }

  Communicator& ranks_;
  fs::path folder_;
  fs::path subfolder_;
};

}  // namespace

Finding check_folder(Communicator& ranks, const fs::path& folder) {
  return Trial(ranks, folder).run();
}

}  // namespace shoal::doctor
