"""Builds DICOM files."""

import io

import numpy as np
import pydicom
import SimpleITK
from pydicom import Dataset, uid

from tests.forms.scans import DX, DY, DZ, PLANES, itk_bytes


def dataset(**tags):
    (result := Dataset()).update(tags)
    return result


def dicom(pixels, number=1, series=2, **tags):
    result = dataset(
        **{
            "SOPClassUID": uid.CTImageStorage,
            "Modality": "CT",
            "PatientName": "Phantom",
            "StudyInstanceUID": "2.25.1",
            "SeriesInstanceUID": f"2.25.{series}",
            "SOPInstanceUID": f"2.25.{series * 1000 + number}",
            "InstanceNumber": number,
            "ImageType": ["ORIGINAL", "PRIMARY", "AXIAL"],
            "SeriesNumber": series,
        }
        | tags
    )
    result.set_pixel_data(
        np.ascontiguousarray(pixels), "MONOCHROME2", 16, generate_instance_uid=False
    )
    return result


def dicom_bytes(item):
    item.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


def ct_slice(hu, z, intercept=-1024, dtype="u2", **tags):
    """Axial slice ``z``. The thickness differs from the spacing, as in overlapping scans."""
    return dicom(
        (hu[:, :, z].T.astype(int) - intercept).astype(dtype),
        **{
            "number": z + 1,
            "ImagePositionPatient": [0, 0, z * DZ],
            "SliceThickness": 10,
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "PixelSpacing": [DY, DX],
            "RescaleIntercept": intercept,
            "RescaleSlope": 1,
        }
        | tags,
    )


def slices_in(plane, hu, **tags):
    """A series that was taken in ``plane``."""
    cut, grid = PLANES[plane]
    sizes = np.linalg.norm(grid[:3, :2], axis=0)
    return [
        ct_slice(
            cut(hu).T,
            index,
            ImagePositionPatient=(grid[:3] @ [0, 0, index, 1]).tolist(),
            ImageOrientationPatient=(grid[:3, :2] / sizes).T.ravel().tolist(),
            PixelSpacing=sizes[::-1].tolist(),
            **tags,
        )
        for index in range(len(cut(hu)))
    ]


def series_files(items, pattern="ct/{}.dcm"):
    return {pattern.format(i): dicom_bytes(item) for i, item in enumerate(items)}


def compressed(item, codec):
    if codec == "RLE":
        item.compress(uid.RLELossless, generate_instance_uid=False)
        return item
    encoded = itk_bytes(SimpleITK.GetImageFromArray(item.pixel_array), ".dcm", codec)
    donor = pydicom.dcmread(io.BytesIO(encoded))
    item["PixelData"] = donor["PixelData"]
    item.file_meta.TransferSyntaxUID = donor.file_meta.TransferSyntaxUID
    return item
