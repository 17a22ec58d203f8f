#include "ops/preprocess/batch.h"

#include <cmath>

#include "core/problem.h"

namespace interp_ext {
namespace {

// Pillow holds lengths in float32, which is exact up to here.
constexpr int64_t kLongestSide = 1 << 24;
constexpr int64_t kFarthestOffset = 1 << 30;

// One of the arguments that have values for all images or for each.
struct PerImage {
  const char* name;
  c10::SymIntArrayRef numbers;
  int64_t each;  // How many numbers make a value.

  int64_t count() const { return std::ssize(numbers) / each; }
  c10::SymIntArrayRef of(int64_t index) const {
    return numbers.slice(count() == 1 ? 0 : index * each, each);
  }
};

PerImage sizes_of(const Recipe& recipe) {
  return {"size", recipe.size, recipe.shorter_side ? 1 : 2};
}
PerImage crops_of(const Recipe& recipe) { return {"crop", recipe.crop, 4}; }
PerImage offsets_of(const Recipe& recipe) { return {"offset", recipe.offset, 2}; }
PerImage flips_of(const Recipe& recipe) { return {"flip", recipe.flip, 1}; }

std::array<PerImage, 4> per_image_arguments(const Recipe& recipe) {
  return {sizes_of(recipe), crops_of(recipe), offsets_of(recipe), flips_of(recipe)};
}

void check_counts(const Recipe& recipe, int64_t images) {
  for (const PerImage& argument : per_image_arguments(recipe)) {
    const int64_t count = argument.count();
    TORCH_CHECK_VALUE(std::ssize(argument.numbers) % argument.each == 0, argument.name,
                      " must have ", argument.each, " numbers for an image, but got ",
                      argument.numbers);
    TORCH_CHECK_VALUE(count <= 1 || count == images, argument.name, " has ", count,
                      " values, but there are ", images, " images");
  }
  TORCH_CHECK_VALUE(recipe.canvas.empty() || recipe.canvas.size() == 2,
                    "canvas must be (height, width), but got ", recipe.canvas);
  TORCH_CHECK_VALUE(!recipe.center || recipe.offset.empty(), "center takes the place of offset");
}

bool is_side(int64_t length) { return length >= 1 && length <= kLongestSide; }

// The rules that `interpolate` has for these modes, except that nearest ignores `antialias`.
Rules rules_of(std::string_view mode, bool antialias) {
  using enum Filter;
  const auto rules = [&](Filter filter, Coordinates coordinates = Coordinates::half_pixel) {
    if (antialias && !is_nearest(filter)) {
      return Rules{filter, coordinates, true, -0.5, Border::drop, Arithmetic::torch};
    }
    return Rules{filter, coordinates, false, -0.75, Border::clamp, Arithmetic::torch};
  };
  if (mode == "bilinear") return rules(linear);
  if (mode == "bicubic") return rules(cubic);
  if (mode == "nearest") return rules(nearest_floor, Coordinates::asymmetric);
  if (mode == "nearest-exact") return rules(nearest_half_up);
  TORCH_CHECK_VALUE(mode == "lanczos",
                    "mode must be one of nearest, nearest-exact, bilinear, bicubic, lanczos, but "
                    "got '",
                    mode, "'");
  TORCH_CHECK_VALUE(antialias, "lanczos needs antialias=True");
  return rules(lanczos);
}

Library library_of(const Recipe& recipe, const Rules& rules, Source::Kind kind) {
  const bool pillow_can = rules.antialias || is_nearest(rules.filter);
  if (!recipe.like) {
    return kind != Source::Kind::array && pillow_can ? Library::pillow : Library::torch;
  }
  if (*recipe.like == "torch") return Library::torch;
  TORCH_CHECK_VALUE(*recipe.like == "pillow", "like must be 'torch', 'pillow' or None, but got '",
                    *recipe.like, "'");
  TORCH_CHECK_VALUE(pillow_can, "Pillow always antialiases, so like='pillow' needs antialias=True");
  return Library::pillow;
}

bool pillow_filters_height_first(int64_t release, const ImageAxis& height, const ImageAxis& width) {
  if (height.out >= height.in || release < 1202) return false;
  if (release < 1300) return height.in > 100 * width.in;
  return height.in - height.out > 2 * (width.in - width.out);
}

// As torchvision's CenterCrop: padding puts its odd pixel last, and cropping rounds half to even.
int64_t centred(int64_t length, int64_t canvas) {
  if (length <= canvas) return (canvas - length) / 2;
  const int64_t margin = length - canvas, half = margin / 2;
  return -(half + (margin & half & 1));
}

c10::IntArrayRef checked_crop(const Source& source, const Recipe& recipe, int64_t index) {
  const auto crop = C10_AS_INTARRAYREF_SLOW(crops_of(recipe).of(index));
  const auto fits = [](int64_t start, int64_t length, int64_t side) {
    return start >= 0 && length >= 1 && length <= side - start;
  };
  TORCH_CHECK_VALUE(fits(crop[0], crop[2], source.height) && fits(crop[1], crop[3], source.width),
                    "image ", index, ": the crop (top, left, height, width) = ", crop,
                    " is empty, or not inside its ", source.height, "x", source.width, " pixels");
  return crop;
}

// Even spacing is not enough: the filters read past a row's end if a later row lies beyond it, and
// what is between two of Pillow's blocks is not the image's.
bool are_adjacent(std::span<const uint8_t* const> rows, int64_t row_bytes) {
  int64_t differences = 0;
  for (size_t y = 1; y < rows.size(); ++y) {
    differences |= (intptr_t(rows[y]) - intptr_t(rows[y - 1])) ^ row_bytes;
  }
  return differences == 0;
}

// Sets what the image's crop starts at, and the lengths and strides of both axes.
void slice(Image& image, const Source& source, const Recipe& recipe, int64_t index) {
  TORCH_CHECK_VALUE(is_side(source.height) && is_side(source.width), "image ", index, " is ",
                    source.height, "x", source.width, ", but each side must be from 1 to 2^24");
  TORCH_CHECK_VALUE(source.data || source.rows, "image ", index, " has no memory");
  const int64_t whole[] = {0, 0, source.height, source.width};
  const c10::IntArrayRef crop = recipe.crop.empty() ? whole : checked_crop(source, recipe, index);
  image.channel_stride = source.channel_stride;
  image.height.in = crop[2], image.height.stride = source.row_stride;
  image.width.in = crop[3], image.width.stride = source.pixel_stride;
  image.data = source.rows ? source.rows[crop[0]] : source.data + crop[0] * source.row_stride;
  image.data += crop[1] * source.pixel_stride;
  if (!source.rows) return;
  image.height.stride = source.width * source.pixel_stride;
  if (!are_adjacent({source.rows + crop[0], size_t(crop[2])}, image.height.stride)) {
    image.rows = source.rows + crop[0], image.height.stride = 0;
  }
}

void resize(Image& image, const Recipe& recipe, const Rules& rules, int64_t index) {
  if (!recipe.size.empty()) {
    const auto size = C10_AS_INTARRAYREF_SLOW(sizes_of(recipe).of(index));
    TORCH_CHECK_VALUE(std::ranges::all_of(size, is_side), "image ", index,
                      ": its size must be from 1 to 2^24, but got ", size);
  }
  const auto [height, width] = resized_size(recipe, index, image.height.in, image.width.in);
  image.height.out = height.expect_int(), image.width.out = width.expect_int();
  for (ImageAxis* side : {&image.height, &image.width}) {
    TORCH_CHECK_VALUE(is_side(side->out), "image ", index, " would be ", height, "x", width,
                      ", but no side may be longer than 2^24");
    side->axis = describe_axis(rules, Scalar::uint8, side->in, side->out, std::nullopt);
    if (!side->axis || image.library == Library::pillow) continue;
    const Method method =
        choose_summation({&*side->axis, 1}, Scalar::uint8, false, rules.arithmetic).method;
    TORCH_CHECK_VALUE(method <= Method::fixed_point, "image ", index, ": shrinking from ", side->in,
                      " to ", side->out, " pixels is too much for integer weights");
  }
}

Image describe_image(const Source& source, const Recipe& recipe, const Rules& rules,
                     int64_t index) {
  Image image{};
  image.library = library_of(recipe, rules, source.kind);
  slice(image, source, recipe, index);
  resize(image, recipe, rules, index);
  if (image.library == Library::pillow && !is_nearest(rules.filter)) {
    const bool has_alpha = source.kind == Source::Kind::array
                               ? source.channels == 2 || source.channels == 4
                               : source.kind == Source::Kind::pil_with_alpha;
    image.premultiplies = has_alpha && (image.height.axis || image.width.axis);
    image.height_first =
        pillow_filters_height_first(recipe.pillow_release, image.height, image.width);
  }
  image.flips = !recipe.flip.empty() && flips_of(recipe).of(index)[0].expect_int() != 0;
  return image;
}

void place(Batch& batch, const Recipe& recipe) {
  if (recipe.canvas.empty()) {
    for (const Image& image : batch.images) {
      batch.height = std::max(batch.height, image.height.out);
      batch.width = std::max(batch.width, image.width.out);
    }
  } else {
    batch.height = recipe.canvas[0].expect_int(), batch.width = recipe.canvas[1].expect_int();
    TORCH_CHECK_VALUE(is_side(batch.height) && is_side(batch.width),
                      "each side of the canvas must be from 1 to 2^24, but got ", recipe.canvas);
  }
  for (int64_t index = 0; index < std::ssize(batch.images); ++index) {
    Image& image = batch.images[index];
    if (recipe.center) {
      image.height.offset = centred(image.height.out, batch.height);
      image.width.offset = centred(image.width.out, batch.width);
    } else if (!recipe.offset.empty()) {
      const auto offset = C10_AS_INTARRAYREF_SLOW(offsets_of(recipe).of(index));
      const auto is_near = [](int64_t x) { return x >= -kFarthestOffset && x <= kFarthestOffset; };
      TORCH_CHECK_VALUE(std::ranges::all_of(offset, is_near), "image ", index,
                        ": its offset must be within +-2^30, but got ", offset);
      image.height.offset = offset[0], image.width.offset = offset[1];
    }
  }
}

double of_channel(const char* name, c10::ArrayRef<double> values, int64_t channel,
                  int64_t channels) {
  TORCH_CHECK_VALUE(values.size() == 1 || std::ssize(values) == channels, name, " has ",
                    values.size(), " values, but image 0 has ", channels,
                    channels == 1 ? " channel" : " channels");
  const double value = values[values.size() == 1 ? 0 : channel];
  TORCH_CHECK_VALUE(std::isfinite(value), name, " must be finite, but got ", values);
  return value;
}

Channel describe_channel(const Recipe& recipe, int64_t channel, int64_t channels) {
  const double mean = of_channel("mean", recipe.mean, channel, channels);
  const double deviation = of_channel("std", recipe.std, channel, channels);
  const double gain = 1 / (255 * deviation), bias = 0 - mean / deviation;
  TORCH_CHECK_VALUE(std::isfinite(gain) && std::isfinite(bias), "std must not be zero, but is ",
                    deviation, " for channel ", channel);
  const bool keeps_bytes = recipe.dtype == c10::kByte;
  if (!recipe.fill) {
    return {gain, bias, keeps_bytes ? clamped(std::nearbyint(255 * mean), 0.0, 255.0) : 0};
  }
  const double level = of_channel("fill", *recipe.fill, channel, channels);
  TORCH_CHECK_VALUE(level >= 0 && level <= 255 && (!keeps_bytes || level == std::floor(level)),
                    "fill must be a level from 0 to 255, and for uint8 a whole one, but got ",
                    level);
  if (keeps_bytes) return {gain, bias, level};
  // With a pixel's arithmetic, so that it matches a pixel of that level.
  if (recipe.dtype == c10::kDouble) return {gain, bias, std::fma(level, gain, bias)};
  return {gain, bias, std::fma(float(level), float(gain), float(bias))};
}

}  // namespace

Batch describe_batch(Sources sources, const Recipe& recipe) {
  TORCH_CHECK_VALUE(!sources.empty(), "images is empty");
  check_counts(recipe, sources.size());
  const Rules rules = rules_of(recipe.mode, recipe.antialias);
  const int64_t channels = sources[0].channels;
  TORCH_CHECK_VALUE(channels > 0, "image 0 has no channels");
  Batch batch;
  batch.images.reserve(sources.size());
  batch.channels.reserve(channels);
  for (int64_t index = 0; index < std::ssize(sources); ++index) {
    TORCH_CHECK_VALUE(sources[index].channels == channels, "image ", index,
                      " has another number of channels, ", sources[index].channels,
                      ", than image 0, which has ", channels);
    batch.images.push_back(describe_image(sources[index], recipe, rules, index));
  }
  place(batch, recipe);
  for (int64_t channel = 0; channel < channels; ++channel) {
    batch.channels.push_back(describe_channel(recipe, channel, channels));
  }
  return batch;
}

bool reads_between(const Batch& batch, const void* first, const void* end) {
  return std::ranges::any_of(batch.images, [&](const Image& image) {
    intptr_t lowest = intptr_t(image.data), highest = lowest;
    for (const int64_t reach :
         {(std::ssize(batch.channels) - 1) * image.channel_stride,
          (image.height.in - 1) * image.height.stride, (image.width.in - 1) * image.width.stride}) {
      (reach < 0 ? lowest : highest) += reach;
    }
    if (image.rows) {
      const auto [top, bottom] = std::ranges::minmax(std::span(image.rows, image.height.in));
      lowest += intptr_t(top) - intptr_t(image.rows[0]);
      highest += intptr_t(bottom) - intptr_t(image.rows[0]);
    }
    return lowest < intptr_t(end) && highest >= intptr_t(first);
  });
}

int64_t listed_images(const Recipe& recipe) {
  int64_t images = 1;
  for (const PerImage& argument : per_image_arguments(recipe)) {
    images = std::max(images, argument.count());
  }
  check_counts(recipe, images);
  return images;
}

std::array<c10::SymInt, 2> resized_size(const Recipe& recipe, int64_t index, c10::SymInt height,
                                        c10::SymInt width) {
  if (!recipe.crop.empty()) {
    const c10::SymIntArrayRef crop = crops_of(recipe).of(index);
    height = crop[2], width = crop[3];
  }
  if (recipe.size.empty()) return {height, width};
  const c10::SymIntArrayRef size = sizes_of(recipe).of(index);
  if (!recipe.shorter_side) return {size[0], size[1]};
  // An empty image is refused when the op runs.
  const c10::SymInt shorter = height.min(width).max(1);
  return {size[0] * height / shorter, size[0] * width / shorter};
}

}  // namespace interp_ext
