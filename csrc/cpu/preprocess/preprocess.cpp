// Cuts a batch into bands, and shares them between the threads.
#include "cpu/preprocess/preprocess.h"

#include <c10/util/SmallVector.h>

#include <atomic>

#include "cpu/preprocess/band.h"
#include "cpu/preprocess/filters.h"

namespace interp_ext::cpu {
namespace {

constexpr double kCyclesPerThread = 20'000;
// Neighbouring bands both filter the rows between them, and each fills whole batches of rows.
constexpr int64_t kFewestBandRows = 8;

// Calls visit(channels) for the groups that are filtered together. Threes and fours are fastest.
template <class Visit>
void for_each_group(const Image& image, int64_t channels, Visit visit) {
  for (int64_t first = 0, count; first < channels; first += count) {
    const int64_t left = channels - first;
    count = image.premultiplies ? left : left < 3 ? 1 : left % 3 == 0 ? 3 : 4;
    visit(Span{first, first + count});
  }
}

// The estimated cost of one channel.
double cycles_of(const PreprocessProblem& problem, const Image& image) {
  const auto targets = [](const ImageAxis& axis, int64_t canvas) {
    return std::max<double>(0, axis.visible(canvas).size());
  };
  const auto taps = [](const ImageAxis& axis) {
    return axis.axis ? double(window_bound(*axis.axis)) : 1;
  };
  const auto sources = [&](const ImageAxis& axis) {
    return std::min(double(axis.in) / axis.out, taps(axis));
  };
  const double pixels = targets(image.height, problem.height) * targets(image.width, problem.width);
  const double per_tap = image.library == Library::pillow ? 0.08 : 0.04;
  const double along_width =
      sources(image.height) * (0.15 + 0.08 * sources(image.width) + per_tap * taps(image.width));
  return pixels * (along_width + per_tap * taps(image.height)) +
         0.05 * problem.height * problem.width * size_of(problem.type);
}

struct Task {
  Band band;
  double cycles;
};

}  // namespace

void preprocess(const PreprocessProblem& problem, const Threads& threads) {
  const int64_t images = problem.images.size(), channels = problem.channels.size();
  double total = 0;
  for (const Image& image : problem.images) total += channels * cycles_of(problem, image);
  const int workers = threads.worth(total / kCyclesPerThread);
  // Several images may differ, so they are cut finer, to let the threads end together.
  const double largest = total / workers / (images > 1 && workers > 1 ? 2 : 1);

  c10::SmallVector<Task, 8> tasks;
  for (int64_t i = 0; i < images; ++i) {
    const double each = cycles_of(problem, problem.images[i]);
    for_each_group(problem.images[i], channels, [&](Span group) {
      const double cycles = each * group.size();
      const int64_t bands = std::max<int64_t>(
          1, std::min<int64_t>(cycles / largest + 0.9, problem.height / kFewestBandRows));
      for (int64_t b = 0; b < bands; ++b) {
        const Span rows{b * problem.height / bands, (b + 1) * problem.height / bands};
        tasks.push_back({{i, group, rows}, cycles / bands});
      }
    });
  }
  std::atomic<size_t> next = 0;
  const auto take_tasks = [&](int64_t, int64_t) {
    for (size_t i; (i = next++) < tasks.size();) write_band(problem, tasks[i].band);
    forget_large_filters();
  };
  if (workers == 1 || tasks.size() == 1) return take_tasks(0, 1);
  std::ranges::stable_sort(tasks, std::greater(), &Task::cycles);
  threads.share(std::min<int64_t>(workers, tasks.size()), take_tasks);
}

}  // namespace interp_ext::cpu
