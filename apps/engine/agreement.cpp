#include "shoal/engine/agreement.h"

#include <fstream>

#include "shoal/comm/lists.h"
#include "shoal/framework/suggest.h"
#include "shoal/io/checkpoint_format.h"
#include "shoal/io/file_patterns.h"

namespace shoal {
namespace {

// Each rank looks at its share of the files and at this many more, so that a long list costs no more on many
// ranks than on few.
constexpr Index kFilesForAll = 16;

struct FileLook {
  Index bytes = -1;  // Of one that is not regular, or cannot be read; opening the data says why.
  std::uint64_t ends = 0;

  bool operator==(const FileLook&) const = default;
};

FileLook look_at(const std::string& path) {
  constexpr Index kEndBytes = 16 << 10;
  std::error_code error;
  const auto bytes = static_cast<Index>(std::filesystem::file_size(path, error));
  if (error) {
    return {};
  }
  const Index length = std::min(bytes, kEndBytes);
  std::string ends(2 * length, '\0');
  std::ifstream file(path, std::ios::binary);
  file.read(ends.data(), length);
  file.seekg(bytes - length).read(ends.data() + length, length);
  return {bytes, checkpoint::checksum(ends)};
}

void require_same_files(Communicator& ranks, std::string_view key, const std::vector<std::string>& patterns) {
  std::vector<std::string> files;
  collectively(ranks, [&] {
    if (!patterns.empty()) {
      files = expand_file_patterns(patterns);
    }
  });
  require_same(ranks, fmt::format("the number of files in {}", key), std::to_string(files.size()));
  std::vector<FileLook> firsts(files.size());
  if (ranks.rank() == 0) {
    std::ranges::transform(files, firsts.begin(), look_at);
  }
  ranks.broadcast(firsts.data(), count_of(firsts) * Index{sizeof(FileLook)}, 0);
  collectively(ranks, [&] {
    for (Index file = 0; ranks.rank() > 0 && file < count_of(files); ++file) {
      const bool is_mine = file < kFilesForAll || file % (ranks.size() - 1) == ranks.rank() - 1;
      const FileLook look = is_mine ? look_at(files[file]) : firsts[file];
      require(look == firsts[file], "{}: {} is not the file that rank 0 has: {}", key, printable(files[file]),
              look.bytes == firsts[file].bytes
                  ? "its contents differ"
                  : fmt::format("it has {} bytes here, and {} there", look.bytes, firsts[file].bytes));
    }
  });
}

// Places and threads are a host's own affair. What side files hold is in the data's fingerprint.
bool may_differ(std::string_view key) {
  return key == "data.train" || key == "data.test" || key == "data.validation" || key == "data.cache" ||
         key == "data.threads" || (is_under(key, "data") && key.ends_with(".file"));
}

}  // namespace

void require_same(Communicator& ranks, std::string_view what, const std::string& mine) {
  std::string firsts = mine;
  broadcast(ranks, firsts, 0);
  collectively(ranks, [&] {
    require(mine == firsts, "{} is {} here, but {} on rank 0; all ranks need the same", what, mine, firsts);
  });
}

void require_same_keys(Communicator& ranks, const Job& job) {
  std::string firsts = job.options.to_toml();
  broadcast(ranks, firsts, 0);
  collectively(ranks, [&] {
    const auto shown = [](const std::string& value) {
      return value.empty() ? "not set" : value;
    };
    for (const Options::Difference& difference :
         job.options.differences(Options::from_text(firsts, "rank 0"))) {
      require(may_differ(difference.key), "{} is {} here, but {} on rank 0; all ranks need the same job",
              difference.key, shown(difference.mine), shown(difference.theirs));
    }
  });
}

void require_same_job(Communicator& ranks, const Job& job) {
  if (ranks.size() == 1) {
    return;
  }
  require_same_keys(ranks, job);
  require_same_files(ranks, "data.train", job.data.train);
  require_same_files(ranks, "data.validation", job.data.validation_files);
  require_same_files(ranks, "data.test", job.data.test);
}

}  // namespace shoal
