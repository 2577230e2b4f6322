// A file of rows, as it is before any row is read.
#pragma once

#include <filesystem>

#include "shoal/io/stream/stored_file.h"
#include "shoal/io/stream/text_copy.h"
#include "shoal/io/text_rows.h"

namespace shoal {

class Readers;

struct SourceFile {
  enum class Kind : std::uint8_t { plain, copied, parquet };

  std::string path;
  FileStamp stamp;             // As this rank sees it.
  std::uint64_t identity = 0;  // Changes with the contents, and is the same on all ranks.
  Kind kind = Kind::plain;

  // Of text. Offsets count from after any byte-order mark.
  std::shared_ptr<const RowLayout> layout;
  Index text_bytes = 0;
  Index mark_bytes = 0;
  // A TextCopy is in one of these two.
  std::filesystem::path cached_copy;
  std::string held_copy;

  Index groups = 0;  // Of Parquet.

  // How much there is to decode.
  Index bytes() const { return kind == Kind::parquet ? stamp.bytes : text_bytes; }
  // An InputError if the file is no longer what `stamp` says.
  void require_unchanged() const;
};

struct SourceFiles {
  std::vector<SourceFile> files;
  bool are_small = false;  // And so nothing about them is cached.
};

// Collective. Finds the files and their columns, and makes sure that every rank can enter their text
// anywhere.
SourceFiles open_sources(Readers& readers, const std::vector<std::string>& patterns, const RowFormat& format);

// The text of a file, for one thread at a time.
class SourceText {
 public:
  // The file and the format must outlive it.
  SourceText(const SourceFile& file, const RowFormat& format);

  const TextRows& rows() const { return rows_; }
  Index size() const { return copy_ ? copy_->text_bytes() : file_.text_bytes; }
  void read(Extent bytes, std::string& text);

 private:
  void using_copy(const std::function<void()>& work) const;

  const SourceFile& file_;
  TextRows rows_;
  std::optional<StoredFile> stored_;
  std::optional<TextCopy> copy_;
};

}  // namespace shoal
