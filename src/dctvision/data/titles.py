"""The usual titles of a manifest's columns, likeliest first, spelt as `table.bare` spells them."""

# Ours, Waterbirds' and SubpopBench's. A manifest with one opens even if its images are missing.
SURE_PATH_TITLES = ("path", "imgfilename", "filename")
PATH_TITLES = (
    *SURE_PATH_TITLES,
    *"filepath imagepath imgpath imagefilename imagefile imagename imgname fname file".split(),
    *"paths filepaths imagepaths filenames files image img images photo picture".split(),
    *"imageid imgid imageindex photoid fileid isicid idcode id name".split(),
    *"imageurl imgurl url uri".split(),
)
# A title in one list is taken before any in the next. Within a list, columns must agree.
LABEL_TITLES = (
    ["label"],
    "labelname classname categoryname labels class classes category classlabel cls".split(),
    "target y labelid classid categoryid labelidx classidx classindex".split(),
    "species breed diagnosis dx finding classification groundtruth".split(),
)
# The splits that 0 and 1, or False and True, stand for in these columns. The first is fastai's.
SPLIT_FLAGS = {
    "isvalid": ("train", "val"),
    "istest": ("train", "test"),
    "istrain": ("test", "train"),
    **dict.fromkeys(["istraining", "istrainingimg", "istrainingimage"], ("test", "train")),
}
# Words in the title of a column that is not the label, even if there is no other.
NOT_LABEL_WORDS = frozenset(
    "caption text txt prompt description note notes comment sha patient subject group site video"
    " fold source date time url license author width height size context".split()
)
