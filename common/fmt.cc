// The part of fmt that its shared library would hold. cmake/Settings.cmake gives the reason.
#ifndef FMT_HEADER_ONLY

#include <fmt/format-inl.h>

namespace fmt::detail {

// The templates that fmt's headers declare and do not define.
template locale_ref::locale_ref(const std::locale&);
template std::locale locale_ref::get() const;
template char decimal_point_impl(locale_ref);
template thousands_sep_result<char> thousands_sep_impl(locale_ref);
template dragonbox::decimal_fp<float> dragonbox::to_decimal(float) noexcept;
template dragonbox::decimal_fp<double> dragonbox::to_decimal(double) noexcept;

}  // namespace fmt::detail

#endif
