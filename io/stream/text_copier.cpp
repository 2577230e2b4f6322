#include "shoal/io/stream/text_copier.h"

#include <atomic>

#include "shoal/framework/device.h"
#include "shoal/framework/error.h"
#include "shoal/io/stream/readers.h"
#include "shoal/io/text_source.h"

namespace shoal {
namespace {

class Copier {
 public:
  Copier(Readers& readers, std::vector<SourceFile>& files)
      : readers_(readers), progress_(readers, [this] { return progress(); }) {
    for (SourceFile& file : files) {
      if (file.kind == SourceFile::Kind::copied) {
        files_.push_back(&file);
      }
    }
  }

  void hold_in_memory() {
    std::vector<std::string> copies = readers_.share(count_of(files_), [this](Index item) {
      std::string copy;
      write(*files_[item], [&](std::string_view bytes) { copy += bytes; });
      return copy;
    });
    for (std::size_t item = 0; item < files_.size(); ++item) {
      files_[item]->held_copy = std::move(copies[item]);
    }
  }

  // One copy serves all ranks if they share the cache. Otherwise each machine makes its own, or each rank.
  void keep_in_cache() {
    for (SourceFile* file : files_) {
      // Not by the path alone, or a job could replace the copy that another is reading.
      const std::string key = fmt::format("{} {}", file->identity, file->path);
      file->cached_copy = readers_.cache().entry(key, DataCache::Kind::text);
    }
    const int me = readers_.ranks().rank();
    make_missing([](int /*rank*/) { return true; });
    make_missing([&](int rank) { return readers_.nodes()[rank] == readers_.nodes()[me]; });
    make_missing([&](int rank) { return rank == me; });
  }

 private:
  std::string progress() const {
    return fmt::format("unpacking: {} of text so far", describe_bytes(written_));
  }

  void write(const SourceFile& file, const std::function<void(std::string_view)>& append) {
    write_text_copy(*open_text(file.path), file.identity, [&](std::string_view bytes, Index text_bytes) {
      append(bytes);
      written_ += text_bytes;
    });
    file.require_unchanged();
  }

  static bool has_cached_copy(const SourceFile& file) {
    if (!DataCache::is_untouched(file.cached_copy)) {
      return false;
    }
    try {
      const StoredFile stored(file.cached_copy);
      const auto fetch = [&](Index offset, std::span<char> buffer) {
        stored.read(offset, buffer);
      };
      return TextCopy(stored.bytes(), fetch, file.identity).text_bytes() >= 0;
    } catch (const InputError&) {
      return false;
    }
  }

  // The partners that lack a copy take turns to make one.
  void make_missing(const std::function<bool(int rank)>& is_partner) {
    lacking_.resize(files_.size(), 'y');
    for (std::size_t item = 0; item < files_.size(); ++item) {
      if (lacking_[item] == 'y' && has_cached_copy(*files_[item])) {
        lacking_[item] = 'n';
      }
    }
    const std::vector<std::string> lacking = readers_.gather(lacking_);
    std::vector<Index> mine;
    for (Index item = 0; item < count_of(files_); ++item) {
      std::vector<int> partners;
      for (int rank = 0; rank < readers_.ranks().size(); ++rank) {
        if (lacking[rank][item] == 'y' && is_partner(rank)) {
          partners.push_back(rank);
        }
      }
      if (!partners.empty() && partners[item % partners.size()] == readers_.ranks().rank()) {
        mine.push_back(item);
      }
    }
    readers_.share(count_of(files_), mine, [this](Index item) {
      DataCache::Draft draft(readers_.cache(), files_[item]->cached_copy);
      write(*files_[item], [&](std::string_view bytes) { draft.append(bytes); });
      draft.sync();
      draft.commit();
      return std::string();
    });
  }

  Readers& readers_;
  std::vector<SourceFile*> files_;
  std::string lacking_;  // On this rank, 'y' or 'n' for each file.
  std::atomic<Index> written_ = 0;
  Readers::Progress progress_;
};

}  // namespace

void make_text_copies(Readers& readers, std::vector<SourceFile>& files, bool are_small) {
  Copier copier(readers, files);
  if (are_small) {
    copier.hold_in_memory();
  } else {
    copier.keep_in_cache();
  }
}

}  // namespace shoal
