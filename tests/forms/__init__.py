"""Small inputs, in the forms that people really upload, with what each should give."""

from functools import cache

from tests.forms.clips import add_videos
from tests.forms.pictures import add_images
from tests.forms.scans import add_volume_files
from tests.forms.series import add_dicom_series
from tests.forms.writing import Forms


@cache
def all_forms():
    images, videos, volumes = Forms("image"), Forms("video"), Forms("volume")
    add_images(images)
    add_videos(videos)
    add_volume_files(volumes)
    add_dicom_series(volumes)
    return images | videos | volumes
