"""The 24 descriptors by pyradiomics. Run this file to remake pyradiomics_values.csv."""

from pathlib import Path

import numpy as np

TABLE = Path(__file__).with_name("pyradiomics_values.csv")
GLCM = "JointEnergy JointEntropy Correlation Idm Contrast ClusterShade ClusterProminence"
GLRLM = """ShortRunEmphasis LongRunEmphasis GrayLevelNonUniformity RunLengthNonUniformity
RunPercentage LowGrayLevelRunEmphasis HighGrayLevelRunEmphasis ShortRunLowGrayLevelEmphasis
ShortRunHighGrayLevelEmphasis LongRunLowGrayLevelEmphasis LongRunHighGrayLevelEmphasis"""
HARALICK = """JointEnergy Contrast Correlation SumSquares Idm SumAverage ClusterTendency SumEntropy
JointEntropy DifferenceVariance DifferenceEntropy Imc1 Imc2 MCC"""
FIRST_ORDER = "Mean Variance Skewness Kurtosis Minimum Maximum"


def some_patches(count, seed=0):
    """Flat, striped, and noise of every strength."""
    random = np.random.RandomState(seed)  # its stream never changes
    spread = random.choice([3, 40, 150, 500], count)[:, None, None]
    patches = random.uniform(-1000, 200, (count, 1, 1)) + spread * random.normal(size=(count, 7, 7))
    patches[0], patches[1] = 40, np.arange(7) % 2 * 900 - 900
    return np.clip(np.rint(patches), -1024, 3071).astype(np.float32)


def describe(patch, from_glcm=GLCM, from_glrlm=GLRLM, from_histogram=FIRST_ORDER):
    import SimpleITK as sitk
    from radiomics import cMatrices, firstorder, glcm, glrlm

    def binned(count):
        def apply(self, matrix):
            levels = np.clip((matrix + 1024) // (1280 / count), 0, count - 1).astype(int) + 1
            self.coefficients.update(grayLevels=np.unique(levels), Ng=int(levels.max()))
            return levels

        return apply

    class Glcm(glcm.RadiomicsGLCM):
        _applyBinning = binned(16)

        def _calculateMatrix(self, voxelCoordinates=None):
            # Of the eight offsets at distance 2, keep those along the axes and diagonals.
            angles = cMatrices.calculate_glcm(
                self.imageArray, self.maskArray, np.array([2]), 16, False, 0
            )[1]
            return super()._calculateMatrix(voxelCoordinates)[..., (angles % 2 == 0).all(axis=1)]

    class Glrlm(glrlm.RadiomicsGLRLM):
        _applyBinning = binned(8)

    image, mask = (
        sitk.GetImageFromArray(patch.astype(float)),
        sitk.GetImageFromArray(np.ones((7, 7), np.uint8)),
    )
    values = []
    for kind, names, options in (
        (Glcm, from_glcm, {"distances": [2]}),
        (Glrlm, from_glrlm, {}),
        (firstorder.RadiomicsFirstOrder, from_histogram, {}),
    ):
        if not names:
            continue
        features = kind(image, mask, **options)
        for name in names.split():
            features.enableFeatureByName(name)
        found = features.execute()
        values += [float(found[name]) for name in names.split()]
    return values


if __name__ == "__main__":
    np.savetxt(TABLE, [describe(patch) for patch in some_patches(12)], "%.12g", ",")
